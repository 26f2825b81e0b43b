package main

func Example() {
	main()
	// Output:
	// [1 "Oslo" "update_preimage" 2]
	// [1 "Lima" "update_postimage" 2]
}
