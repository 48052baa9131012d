package engine_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/weirlog/weir/engine"
	"github.com/weirlog/weir/segment/batch"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Append three records as one compressed batch, and read them back.
func Example() {
	dir, err := os.MkdirTemp("", "weir-example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	store, err := engine.Open(engine.Options{Dir: dir})
	check(err)
	defer func() { check(store.Close()) }()
	events, err := store.Log(engine.LogID{Topic: "events"}, engine.LogConfig{})
	check(err)

	builder := batch.Builder{Codec: batch.Zstd}
	for _, value := range []string{"rain", "river", "weir"} {
		builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	b, err := builder.Build()
	check(err)
	appended, err := events.Append(b, 0)
	check(err)
	check(events.Sync())

	slice, err := events.Read(engine.ReadRequest{Offset: appended.BaseOffset, Limit: events.EndOffset(), MaxBytes: 1 << 20})
	check(err)
	defer slice.Release()
	data, err := slice.AppendTo(nil)
	check(err)
	for len(data) > 0 {
		b, data, err = batch.Split(data)
		check(err)
		for record, err := range b.Records() {
			check(err)
			fmt.Printf("%d %s\n", record.Offset, record.Value)
		}
	}
	// Output:
	// 0 rain
	// 1 river
	// 2 weir
}
