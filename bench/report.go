package bench

import (
	"io"

	"github.com/weirlog/weir/bench/internal/report"
	"github.com/weirlog/weir/bench/internal/result"
)

// Report is what was measured. Its JSON is the way to get at single figures.
type Report struct{ data *result.Report }

// ReadReport loads what [Report.WriteJSON] saved.
func ReadReport(r io.Reader) (*Report, error) {
	data, err := result.Read(r)
	if err != nil {
		return nil, err
	}
	return &Report{data}, nil
}

// Voids counts the runs that do not count, because records were missing, the ISR
// shrank or a request failed.
func (r *Report) Voids() int { return r.data.Voids() }

// WriteJSON writes every figure of every run.
func (r *Report) WriteJSON(w io.Writer) error { return r.data.Write(w) }

// WriteText writes tables for a terminal.
func (r *Report) WriteText(w io.Writer) error { return report.Of(r.data).WriteText(w) }

// WriteHTML writes one page with tables and charts, which needs no other file.
func (r *Report) WriteHTML(w io.Writer) error { return report.Of(r.data).WriteHTML(w) }

// Comparison sets the systems of several reports side by side. The zero value is empty.
type Comparison struct{ sources []report.Source }

// Add adds a report. Its label tells it from others that measured a system of the same name.
func (c *Comparison) Add(label string, r *Report) {
	c.sources = append(c.sources, report.Source{Label: label, Report: r.data})
}

// WriteJSON writes each compared figure with its ratios.
func (c *Comparison) WriteJSON(w io.Writer) error { return report.WriteComparisonJSON(w, c.sources) }

// WriteText writes tables for a terminal.
func (c *Comparison) WriteText(w io.Writer) error { return report.Compare(c.sources).WriteText(w) }

// WriteHTML writes one page with tables and charts, which needs no other file.
func (c *Comparison) WriteHTML(w io.Writer) error { return report.Compare(c.sources).WriteHTML(w) }
