package memtable

// partRows is how many rows make a job that is worth handing to another goroutine. Their items fit
// in a core's own cache.
const partRows = 16 << 10

// parts returns into how many parts a crew cuts so many rows.
func parts(rows int) int { return (rows + partRows - 1) / partRows }

// A crew runs the jobs of a sort: through [SortOptions.Each], or else one after the other.
type crew struct {
	share func(jobs int, job func(i int))
}

func (c crew) each(jobs int, job func(i int)) {
	if c.share != nil && jobs > 1 {
		c.share(jobs, job)
		return
	}
	for i := range jobs {
		job(i)
	}
}

// eachPart cuts so many rows into parts, and calls job with the number and the bounds of each.
func (c crew) eachPart(rows int, job func(part, from, to int)) {
	c.each(parts(rows), func(part int) { job(part, part*partRows, min((part+1)*partRows, rows)) })
}
