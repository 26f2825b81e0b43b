package flush

import (
	"cmp"
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/route"
	"github.com/cowseg/cowseg/segment"
)

// Layout divides a table into tablets: into partitions by one column, and each of those into buckets
// by a hash. It is plain data, its methods are safe for concurrent use, and the zero value is one
// tablet. All the loads of a table must have the same Layout, or they would miss each other's keys.
//
// If the table has a key, the columns are key columns, so a key never moves. None is a float or
// nested. [Layout.Evolve] follows them through a change of the schema.
type Layout struct {
	// PartitionBy names the column, or is empty for one partition.
	PartitionBy string `json:"partition_by,omitempty"`
	// Unit says what the values of one partition have in common.
	Unit PartitionUnit `json:"unit,omitempty"`
	// Buckets is how many each partition has, up to 4,096. Zero means one.
	Buckets int `json:"buckets,omitempty"`
	// BucketBy names the columns that are hashed, in order. It is the key if empty.
	BucketBy []string `json:"bucket_by,omitempty"`
}

// PartitionUnit is a period of a date or timestamp, in UTC, or ByValue.
type PartitionUnit string

// The units.
const (
	ByValue PartitionUnit = "" // not for a time or a timestamp
	ByYear  PartitionUnit = "year"
	ByMonth PartitionUnit = "month"
	ByDay   PartitionUnit = "day"
	ByHour  PartitionUnit = "hour" // only for a timestamp
)

// Tablet is one bucket of one partition. The zero value is that of the zero [Layout].
type Tablet struct {
	// Partition is printable ASCII of at most 192 bytes, such as "2026-03", "42",
	// "S%C3%A3o%20Paulo", "(empty)" or "(null)". It is "" only if the Layout has no
	// PartitionBy. It comes from the rows, and may be "..", so it is no file name.
	Partition string `json:"partition,omitempty"`
	// Bucket counts from 0.
	Bucket int `json:"bucket,omitempty"`
}

// Compare orders tablets by the text of their partitions, and then by bucket.
func (t Tablet) Compare(u Tablet) int {
	return cmp.Or(cmp.Compare(t.Partition, u.Partition), cmp.Compare(t.Bucket, u.Bucket))
}

// String returns t for a message, as in "2026-03/17".
func (t Tablet) String() string {
	if t.Partition == "" {
		return fmt.Sprint(t.Bucket)
	}
	return fmt.Sprintf("%s/%d", t.Partition, t.Bucket)
}

func (l Layout) router(s *block.Schema) (*route.Router, error) {
	return route.New(s, l.PartitionBy, route.Unit(l.Unit), l.Buckets, l.BucketBy)
}

// Check returns what is wrong with l for a table of this schema, or nil.
func (l Layout) Check(s *block.Schema) error {
	_, err := l.router(s)
	return err
}

// Tablets returns the tablet of each row, in a table of schema s. It borrows rows, which need
// only the columns that l uses. Without a key, a column that they lack has its default.
func (l Layout) Tablets(s *block.Schema, rows block.View) ([]Tablet, error) {
	router, err := l.router(s)
	if err != nil {
		return nil, err
	}
	routes, err := router.Route(rows)
	if err != nil {
		return nil, err
	}
	tablets := make([]Tablet, rows.Len())
	for row := range tablets {
		tablets[row] = Tablet{Partition: routes.Partitions[routes.Partition[row]], Bucket: int(routes.Bucket[row])}
	}
	return tablets, nil
}

// Prune returns a test that is false only for a tablet in which no row can pass all the
// filters, in a table of schema s. The test is safe for concurrent use.
//
// It rules out partitions by =, in, is null and is not null, and those of a date or timestamp
// by ranges too. It rules out buckets if each hashed column has an =, an in or an is null.
func (l Layout) Prune(s *block.Schema, filters []segment.Filter) (mayHold func(Tablet) bool, err error) {
	router, err := l.router(s)
	if err != nil {
		return nil, err
	}
	test := router.Prune(filters)
	return func(t Tablet) bool { return test(t.Partition, t.Bucket) }, nil
}

// Covers returns a test that is true only if every row which a tablet could hold passes a filter, in
// a table of schema s. Its segments can then be dropped unread. The test is safe for concurrent use.
//
// It goes by the partition alone. For a value of more than 64 bytes it knows only =, in and is not
// null, and for a time outside the years 0 to 9999 hardly more.
func (l Layout) Covers(s *block.Schema) (allPass func(Tablet, segment.Filter) bool, err error) {
	router, err := l.router(s)
	if err != nil {
		return nil, err
	}
	return func(t Tablet, f segment.Filter) bool { return router.Covers(f, t.Partition) }, nil
}
