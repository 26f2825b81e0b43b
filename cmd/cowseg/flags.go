package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cowseg/cowseg/internal/datetime"
)

// size is a flag for a number of bytes, such as 128MiB.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0"
	}
	return strings.NewReplacer(" ", "", ".0", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// Half of the range leaves room for the margins that are added to a size.
	if err != nil || n == 0 || n > math.MaxInt64/2 {
		return errors.New("want a size such as 128MiB or 1GiB")
	}
	*s = size(n)
	return nil
}

// parsed is a flag that a function reads.
type parsed[T any] struct {
	value *T
	kind  string
	text  string
	parse func(string) (T, error)
}

// flagOf returns a flag that sets value. kind is its placeholder in the help.
func flagOf[T any](value *T, kind string, parse func(string) (T, error)) *parsed[T] {
	return &parsed[T]{value: value, kind: kind, parse: parse}
}

func (p *parsed[T]) Type() string   { return p.kind }
func (p *parsed[T]) String() string { return p.text }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	*p.value, err = p.parse(text)
	return err
}

// choice returns a flag that takes one of some words.
func choice[T any](value *T, kind string, words map[string]T) *parsed[T] {
	return flagOf(value, kind, func(text string) (T, error) {
		v, ok := words[strings.ToLower(text)]
		if !ok {
			return v, fmt.Errorf("want one of: %s", strings.Join(slices.Sorted(maps.Keys(words)), " "))
		}
		return v, nil
	})
}

// count returns a flag for a number that is not negative.
func count[T int | int64](value *T) *parsed[T] {
	return flagOf(value, "N", func(text string) (T, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 || int64(T(n)) != n {
			return 0, errors.New("want a whole number, 0 or more")
		}
		return T(n), nil
	})
}

// names returns a flag for a list such as a,b. It may repeat, and a name that
// holds a comma goes in double quotes.
func names(value *[]string) *parsed[[]string] {
	return flagOf(value, "a,b", func(text string) ([]string, error) {
		list, ok := splitNames(text, ',')
		if !ok {
			return nil, errors.New("want names separated by commas")
		}
		return append(*value, list...), nil
	})
}

// splitNames returns the names between separators, or false if one is empty.
func splitNames(text string, separator rune) ([]string, bool) {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma = separator
	r.TrimLeadingSpace = true
	r.LazyQuotes = true
	list, err := r.Read()
	return list, err == nil && !slices.Contains(list, "")
}

// duration returns a flag for a time such as 90m, 168h or 7d.
func duration(value *time.Duration) *parsed[time.Duration] {
	return flagOf(value, "time", func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if days, ok := strings.CutSuffix(text, "d"); ok {
			// Go has no unit for days, so they are read as hours and multiplied.
			d, err = time.ParseDuration(days + "h")
			if d > math.MaxInt64/24 {
				d = -1 // it would overflow, and is refused below
			}
			d *= 24
		}
		if err != nil || d < 0 {
			return 0, errors.New("want a time such as 90m, 168h or 7d")
		}
		return d, nil
	})
}

// moment returns a flag for a date, with or without a time of day. It is in UTC unless it has an offset.
func moment(value *time.Time) *parsed[time.Time] {
	return flagOf(value, "time", func(text string) (time.Time, error) {
		m, err := datetime.Parse([]byte(strings.TrimSpace(text)), datetime.Style{})
		if err != nil || !m.HasDate {
			return time.Time{}, errors.New("want a time such as 2025-03-29T12:00:00Z")
		}
		seconds, nanos, err := m.In(time.UTC)
		return time.Unix(seconds, nanos), err
	})
}

func bytesText(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
