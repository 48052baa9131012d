// Package report lays results out for people. A Document is tables, charts and notes
// with no format of its own; it can be written as text or as one HTML page.
package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// absent stands for whatever was not measured.
const absent = "-"

// Document is a report, laid out.
type Document struct {
	Title    string
	Facts    []string
	Sections []Section
}

// Section is one table with its chart and notes. Any of the three may be missing.
type Section struct {
	Title string
	// Header names the columns. The first holds labels, and the others figures.
	Header []string
	Rows   [][]string
	Chart  *chart
	Notes  []string
}

// add keeps a section if it has anything to show.
func (d *Document) add(s Section) {
	if len(s.Rows) > 0 || (s.Header == nil && len(s.Notes) > 0) {
		d.Sections = append(d.Sections, s)
	}
}

// WriteText writes the tables and the notes.
func (d Document) WriteText(w io.Writer) error {
	var b strings.Builder
	line := func(text string) { b.WriteString(strings.TrimRight(text, " ") + "\n") }
	line(plain(d.Title))
	for _, fact := range d.Facts {
		line("  " + plain(fact))
	}
	for _, s := range d.Sections {
		line("\n" + plain(s.Title))
		if s.Header != nil {
			for _, row := range align(slices.Concat([][]string{s.Header}, s.Rows)) {
				line("  " + row)
			}
		}
		for _, note := range s.Notes {
			line("  " + plain(note))
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// align sets the first column flush left, and the others flush right.
func align(rows [][]string) []string {
	lines := make([]string, len(rows))
	for column := range rows[0] {
		width := 0
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(plain(row[column])))
		}
		for i, row := range rows {
			if column == 0 {
				lines[i] = fmt.Sprintf("%-*s", width, plain(row[column]))
			} else {
				lines[i] += fmt.Sprintf("  %*s", width, plain(row[column]))
			}
		}
	}
	return lines
}

// plain blanks what a terminal would act on, since names come from files and from brokers.
func plain(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsGraphic(c) {
			return c
		}
		return ' '
	}, text)
}

// number gives three significant digits, and all the digits of a larger whole number.
func number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 99.95:
		digits := strconv.FormatFloat(size, 'f', 0, 64)
		for i := len(digits) - 3; i > 0; i -= 3 {
			digits = digits[:i] + "," + digits[i:]
		}
		if v < 0 {
			return "-" + digits
		}
		return digits
	case size >= 9.995:
		return strconv.FormatFloat(v, 'f', 1, 64)
	case size >= 0.1 || size == 0:
		return strconv.FormatFloat(v, 'f', 2, 64)
	default:
		return strconv.FormatFloat(v, 'f', 3, 64)
	}
}
