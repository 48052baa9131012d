package report

import (
	"math"
	"strconv"

	"github.com/weirlog/weir/bench/internal/result"
)

// chart is horizontal bars in groups, one bar for each series.
type chart struct {
	unit   string
	series []string
	groups []barGroup
}

type barGroup struct {
	label  string
	values []*result.Spread // nil where absent
}

func newChart(unit string, series ...string) *chart { return &chart{unit: unit, series: series} }

func (c *chart) add(label string, values ...*result.Spread) {
	c.groups = append(c.groups, barGroup{label, values})
}

// The geometry of a drawing, in SVG units.
const (
	drawingWidth = 920
	plotLeft     = 310
	plotWidth    = 540
	barHeight    = 14
	barPitch     = 16
	groupGap     = 10
	axisHeight   = 36
	colours      = 6
)

// drawing is a chart with every position worked out, for the template.
type drawing struct {
	Unit          string
	Width, Height int
	Left, Bottom  int
	Legend        []mark
	Ticks, Labels []mark
	Bars          []bar
}

type mark struct {
	At     int
	Text   string
	Colour int
}

type bar struct {
	Y, Middle, Width, Height, Colour int
	// Low and High are the ends of the whisker, from the least run to the greatest.
	Low, High int
	Text      string
}

// Draw returns nil if there is no figure to draw.
func (c *chart) Draw() *drawing {
	if c == nil {
		return nil
	}
	var largest float64
	for _, g := range c.groups {
		for _, v := range g.values {
			if v != nil {
				largest = max(largest, v.Max, v.Median)
			}
		}
	}
	step := tickStep(largest)
	if !(step > 0) || math.IsInf(largest+step, 0) {
		return nil
	}
	ticks := math.Ceil(largest / step)
	x := func(v float64) int { return plotLeft + int(math.Round(max(0, v)/(ticks*step)*plotWidth)) }

	d := &drawing{Unit: c.unit, Width: drawingWidth, Left: plotLeft}
	for i := range int(ticks) + 1 {
		value := float64(i) * step
		d.Ticks = append(d.Ticks, mark{At: x(value), Text: strconv.FormatFloat(value, 'g', 6, 64)})
	}
	for i, name := range c.series {
		if len(c.series) > 1 {
			d.Legend = append(d.Legend, mark{Text: name, Colour: i % colours})
		}
	}
	y := groupGap / 2
	for _, g := range c.groups {
		d.Labels = append(d.Labels, mark{At: y + len(g.values)*barPitch/2, Text: g.label})
		for i, v := range g.values {
			b := bar{Y: y, Middle: y + barHeight/2, Height: barHeight, Colour: i % colours, Low: plotLeft, High: plotLeft, Text: absent}
			if v != nil {
				b.Width, b.Low, b.High, b.Text = max(1, x(v.Median)-plotLeft), x(v.Min), x(v.Max), number(v.Median)
			}
			d.Bars = append(d.Bars, b)
			y += barPitch
		}
		y += groupGap
	}
	d.Bottom, d.Height = y, y+axisHeight
	return d
}

// tickStep is 1, 2 or 5 times a power of ten, and gives at most six steps up to largest.
func tickStep(largest float64) float64 {
	rough := largest / 6
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= rough {
			return factor * power
		}
	}
	return 10 * power
}
