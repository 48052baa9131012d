package broker

import (
	"errors"
	"math"

	"github.com/weirlog/weir/engine"
	"github.com/weirlog/weir/segment/batch"
)

// maxOvertakers bounds what a connection remembers, at about a MiB. When that is full, it forgets all.
const maxOvertakers = 1 << 15

// overtakers are the batches that would follow those refused on one connection.
//
// A log refuses a producer that it does not know unless it starts at sequence 0.
// If the batch before was refused, the client must hear OUT_OF_ORDER_SEQUENCE_NUMBER,
// and sends both again. If that batch was acknowledged and is gone, it must hear
// UNKNOWN_PRODUCER_ID, and starts a new epoch. librdkafka stops for good on the wrong one.
type overtakers map[overtaker]struct{}

type overtaker struct {
	producer            int64
	epoch               int16
	partition, sequence int32
}

// refuse notes that a batch, which may be malformed, was refused with err. It returns the error to report.
func (o overtakers) refuse(partition int32, b batch.Batch, err error) error {
	if len(b) < batch.HeaderSize || b.ProducerID() < 0 {
		return err
	}
	key := overtaker{b.ProducerID(), b.ProducerEpoch(), partition, b.BaseSequence()}
	if _, behind := o[key]; behind && errors.Is(err, engine.ErrUnknownProducer) {
		err = errOvertook
	}
	if len(o) >= maxOvertakers {
		clear(o)
	}
	key.sequence = (b.LastSequence() + 1) & math.MaxInt32
	o[key] = struct{}{}
	return err
}
