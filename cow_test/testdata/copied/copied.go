// go vet must refuse each marked line.
package copied

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
)

func copies(c *column.Column, m *column.Mutable, b *block.Block, bm *block.Mutable) {
	c2 := *c   // refused: copies lock
	m2 := *m   // refused: copies lock
	b2 := *b   // refused: copies lock
	bm2 := *bm // refused: copies lock
	c2.Release()
	m2.Release()
	b2.Release()
	bm2.Release()
}
