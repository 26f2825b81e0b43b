package report

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 1040
	plotLeft   = 470
	plotRight  = 810
	plotTop    = 64
	rowHeight  = 24
)

const metColour, missedColour, plainColour = "#2a78b8", "#d9822b", "#9aa3ab"

// chart draws each comparison of speeds as a bar from 1× on a scale of powers
// of two, so that a peer's win is as long as a win of ours by the same factor.
func chart(results []Result) string {
	// The axis runs from 2^low to 2^high: from a half to double at least, and over every bar and target.
	var bars []Figure
	low := -1.0
	high := 1.0
	for _, r := range results {
		for _, f := range r.Figures {
			if f.compared() && strings.HasSuffix(f.Unit, "/s") {
				bars = append(bars, f)
				low = min(low, math.Floor(math.Log2(f.ratio())))
				high = max(high, math.Ceil(math.Log2(max(f.ratio(), f.Target.AtLeast))))
			}
		}
	}
	x := func(ratio float64) float64 { return plotLeft + (math.Log2(ratio)-low)/(high-low)*(plotRight-plotLeft) }
	bottom := plotTop + rowHeight*len(bars)

	var b strings.Builder
	text := func(x float64, y int, anchor, s string) {
		fmt.Fprintf(&b, `<text x="%.1f" y="%d" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(s))
	}
	rect := func(x float64, y int, width float64, height int, colour string) {
		fmt.Fprintf(&b, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
	}
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#222">`+"\n",
		chartWidth, bottom+30)
	rect(0, 0, chartWidth, bottom+30, "#fff")
	fmt.Fprintf(&b, `<text x="12" y="24" font-size="15" font-weight="bold">cowseg's speed over that of its baseline (right of 1× is faster)</text>`+"\n")

	// The legend.
	for i, key := range [][2]string{{metColour, "target met"}, {missedColour, "target missed"}, {plainColour, "no target"}} {
		rect(float64(12+120*i), 37, 12, 12, key[0])
		text(float64(30+120*i), 47, "start", key[1])
	}
	rect(378, 34, 2, 18, "#222")
	text(388, 47, "start", "target")

	// A line at each power of two, darker at 1×. There is room to label every other one.
	for power := low; power <= high; power++ {
		tick := math.Exp2(power)
		colour := "#e3e6e8"
		if power == 0 {
			colour = "#777"
		}
		rect(x(tick)-0.5, plotTop, 1, bottom-plotTop, colour)
		if int(power)%2 != 0 {
			continue
		}
		label := fmt.Sprintf("%g×", tick)
		if tick < 1 {
			label = fmt.Sprintf("1/%g×", 1/tick)
		}
		text(x(tick), bottom+16, "middle", label)
	}

	// A row for each figure: its title, its bar, a mark at its target, and its ratio.
	for i, f := range bars {
		y := plotTop + rowHeight*i
		colour := plainColour
		if f.Met() {
			colour = metColour
		} else if f.judged() {
			colour = missedColour
		}
		text(plotLeft-12, y+16, "end", f.Title)
		rect(min(x(1), x(f.ratio())), y+5, max(math.Abs(x(f.ratio())-x(1)), 2), rowHeight-10, colour)
		if f.judged() {
			rect(x(f.Target.AtLeast)-1, y+2, 2, rowHeight-4, "#222")
		}
		text(plotRight+12, y+16, "start", f.ratioText()+" "+f.Baseline.Name)
	}
	b.WriteString("</svg>\n")
	return b.String()
}
