package report

import (
	_ "embed"
	"html/template"
	"io"
	"sync"
)

//go:embed page.html
var pageSource string

// page is parsed on first use, since a broker is the same binary and never needs it.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Parse(pageSource))
})

// WriteHTML writes one page that has no script and loads nothing.
func (d Document) WriteHTML(w io.Writer) error { return page().Execute(w, d) }
