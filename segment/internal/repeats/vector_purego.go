//go:build !amd64 || purego

package repeats

const haveKernel = false

func searchVector(f *Finder) (count int) { return f.search() }
