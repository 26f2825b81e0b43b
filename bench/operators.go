package main

import (
	"fmt"
	"testing"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/workload"
)

// An operator is one loop, written through the accessors and over the Unsafe slices. Both return
// the same number.
type operator struct {
	title        string
	safe, unsafe func() int64
}

// measureOperators works on one batch, which stays in the cache, so that the checks cannot hide
// behind the wait for memory.
func measureOperators(s *session) error {
	b := wide107().Rows(0, workload.BatchRows)
	defer b.Release()
	named := func(name string) column.View { return b.View().Column(b.Schema().Index(name)) }
	numbers := named("count_0")
	words := named("kind_0")
	word := words.Strings().At(0)
	safelyEdited := numbers.Share().Mutate()
	defer safelyEdited.Release()
	unsafelyEdited := numbers.Share().Mutate()
	defer unsafelyEdited.Release()

	for _, op := range []operator{
		{"x += 1", func() int64 { return addOne(safelyEdited.Edit()) }, func() int64 { return addOneUnsafely(unsafelyEdited.Edit()) }},
		{"sum with NULLs", func() int64 { return sum(numbers) }, func() int64 { return sumUnsafely(numbers) }},
		{"count equal strings", func() int64 { return countEqual(words, word) }, func() int64 { return countEqualUnsafely(words, word) }},
	} {
		if err := s.raceOperator(op); err != nil {
			return err
		}
	}
	s.record(report.Figure{
		Title: fmt.Sprintf("share a block of %d columns", b.Schema().Len()), Unit: "allocations", Target: report.Target{AtMost: 2},
		Ours: report.Reading{Name: report.Us, Value: testing.AllocsPerRun(100, func() { b.Share().Release() })},
	})
	return nil
}

func (s *session) raceOperator(op operator) error {
	got := op.safe()
	if want := op.unsafe(); got != want {
		return fmt.Errorf("%s gives %d through the accessors, and %d without", op.title, got, want)
	}
	passes := s.scaled(10_000)
	repeat := func(name string, loop func() int64) *contender {
		return &contender{name: name, run: func(int) (l lap, err error) {
			l.elapsed, err = s.timeOurs(func() error {
				for range passes {
					loop()
				}
				return nil
			})
			return l, err
		}}
	}
	safe := repeat("accessors", op.safe)
	unsafe := repeat("Unsafe slices", op.unsafe)
	if err := s.race(safe, unsafe); err != nil {
		return err
	}
	s.record(perRow("operator: "+op.title, passes*workload.BatchRows, 2).figure(safe, unsafe))
	return nil
}

func addOne(e column.Editor) int64 {
	x := column.Edit[int64](e)
	for i := range x.Len() {
		x.Set(i, x.At(i)+1)
	}
	return x.At(0)
}

func addOneUnsafely(e column.Editor) int64 {
	x := column.UnsafeEdit[int64](e)
	for i := range x {
		x[i]++
	}
	return x[0]
}

func sum(v column.View) (total int64) {
	x := column.Read[int64](v)
	valid := v.Validity()
	for i := range x.Len() {
		if valid.At(i) {
			total += x.At(i)
		}
	}
	return total
}

func sumUnsafely(v column.View) (total int64) {
	valid, first := v.UnsafeValidity()
	for i, x := range column.UnsafeValues[int64](v) {
		if bit := first + i; valid[bit>>3]&(1<<(bit&7)) != 0 {
			total += x
		}
	}
	return total
}

func countEqual(v column.View, text string) (count int64) {
	x := v.Strings()
	for i := range x.Len() {
		if x.Equal(i, text) {
			count++
		}
	}
	return count
}

func countEqualUnsafely(v column.View, text string) (count int64) {
	ends := v.UnsafeOffsets()
	data := v.UnsafeBytes()
	for i := range v.Len() {
		if string(data[ends[i]:ends[i+1]]) == text {
			count++
		}
	}
	return count
}
