package engine

import (
	"slices"
	"sort"
)

// maxIDRuns bounds an idSet. When it is full, the two closest runs become one,
// which takes in the ids between them.
const maxIDRuns = 512

// idSet is a set of producer ids, as runs that ascend and lie apart. A single
// mark would not do: brokers hand out ids from blocks, and so not in order.
type idSet []idRun

type idRun struct{ first, last int64 }

func (s idSet) find(id int64) (i int, found bool) {
	i = sort.Search(len(s), func(i int) bool { return s[i].last >= id })
	return i, i < len(s) && s[i].first <= id
}

func (s idSet) has(id int64) bool {
	_, found := s.find(id)
	return found
}

// add takes an id that is not negative.
func (s *idSet) add(id int64) {
	i, found := s.find(id)
	if found {
		return
	}
	*s = slices.Insert(*s, i, idRun{id, id})
	if i+1 < len(*s) && s.gap(i) == 1 {
		s.join(i)
	}
	if i > 0 && s.gap(i-1) == 1 {
		s.join(i - 1)
	}
	if len(*s) > maxIDRuns {
		closest := 0
		for i := range len(*s) - 1 {
			if s.gap(i) < s.gap(closest) {
				closest = i
			}
		}
		s.join(closest)
	}
}

func (s idSet) gap(i int) int64 { return s[i+1].first - s[i].last }

func (s *idSet) join(i int) {
	(*s)[i].last = (*s)[i+1].last
	*s = slices.Delete(*s, i+1, i+2)
}
