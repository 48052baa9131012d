package replication

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirlog/weir/engine"
	"github.com/weirlog/weir/internal/metadata"
	"github.com/weirlog/weir/internal/peer"
	"github.com/weirlog/weir/segment/batch"
)

const (
	repairRetry      = 2 * time.Second
	repairTimeout    = 10 * time.Second // for one chunk
	repairChunkBytes = 4 << 20
	maxRepairRequest = 1 << 10
	maxRepairReply   = 1<<31 - 1
)

var errNoCopy = errors.New("no other replica has a good copy")

// A repairRequest asks a replica, whatever its role, for batches from From on.
// The reply is one frame of them, which is empty if it has none.
type repairRequest struct {
	metadata.Key
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// NoteDamage says that a log may have turned out to be damaged. It never blocks.
func (r *Replicas) NoteDamage() { signal(r.damage) }

// suspect has the records at offset checked, since a follower got them corrupt.
func (p *Partition) suspect(offset int64) {
	p.suspected.Store(offset + 1)
	p.r.NoteDamage()
}

func (p *Partition) isLost(d engine.Damage) bool {
	lost := p.lost.Load()
	return lost != nil && slices.Contains(*lost, d)
}

// pastLoss returns offset, or the end of the records lost there for good.
func (p *Partition) pastLoss(offset int64) int64 {
	if p.lost.Load() == nil {
		return offset
	}
	for _, d := range p.log.Damage() {
		if d.From <= offset && offset < d.To && p.isLost(d) {
			offset = d.To
		}
	}
	return offset
}

// noteDamage tells the rules, and a leader, whether this replica lacks records
// that another may have. One that does leaves the ISR and stays out.
func (p *Partition) noteDamage() {
	damaged := p.log.Damaged() && slices.ContainsFunc(p.log.Damage(), func(d engine.Damage) bool { return !p.isLost(d) })
	if damaged != p.state.Position().Damaged {
		if p.state.SetDamaged(damaged); p.pull != nil {
			p.statePosition()
			p.puller.Wake()
		}
	}
}

// repair mends damaged logs, one at a time.
func (r *Replicas) repair() {
	var retry <-chan time.Time
	for {
		select {
		case <-r.damage:
		case <-retry:
		case <-r.ctx.Done():
			return
		}
		retry = nil
		var damaged []*Partition
		for p := range r.View().partitions() {
			if offset := p.suspected.Swap(0); offset > 0 {
				_ = p.log.Verify(offset - 1) // what it finds shows as damage
			}
			if p.log.Damaged() || p.lost.Load() != nil {
				damaged = append(damaged, p)
				p.reportDamage()
			}
		}
		for _, p := range damaged {
			if p.mend(); p.log.Damaged() {
				retry = time.After(repairRetry)
			}
			p.reportDamage()
		}
	}
}

func (p *Partition) reportDamage() {
	p.mu.Lock()
	p.noteDamage()
	wakers := p.publish(nil)
	p.mu.Unlock()
	wake(wakers)
}

// mend fills what holes it can. The damaged file is replaced in one step, and
// only by a whole one, so a repair that fails loses nothing.
func (p *Partition) mend() {
	var lost []engine.Damage
	for _, d := range p.log.Damage() {
		log := p.logger().With("from", d.From, "to", d.To)
		switch err := p.log.Repair(d, p.fetchGood); {
		case err == nil:
			log.Info("damaged records were replaced with a peer's copy")
		case p.isLost(d):
			lost = append(lost, d)
		case errors.Is(err, errNoCopy):
			lost = append(lost, d)
			log.Error("records are damaged and no replica has a good copy; the bytes are kept, and readers skip these offsets")
		default:
			log.Warn("cannot repair damaged records yet", "error", err)
		}
	}
	if lost == nil {
		p.lost.Store(nil)
	} else {
		p.lost.Store(&lost)
	}
}

// fetchGood returns batches from offset from on, from any replica that has them intact.
func (p *Partition) fetchGood(from, to int64) ([]byte, error) {
	var failures []error
	for _, id := range p.assigned.Load().Replicas {
		if id == p.r.rules.Self {
			continue
		}
		data, err := p.r.askForCopy(id, repairRequest{p.key, from, to})
		if err != nil {
			failures = append(failures, fmt.Errorf("broker %d: %w", id, err))
		} else if good := p.goodPrefix(data, from); len(good) > 0 {
			return good, nil
		}
	}
	if failures == nil {
		return nil, errNoCopy
	}
	return nil, errors.Join(failures...)
}

// goodPrefix returns the batches of data that are intact and are this log's: an
// epoch and an offset name the same records on every replica.
func (p *Partition) goodPrefix(data []byte, next int64) []byte {
	for rest := data; ; {
		b, after, err := batch.Split(rest)
		if epoch, _ := p.log.EpochAt(next); err != nil || b.BaseOffset() != next || b.LeaderEpoch() != epoch || b.CheckCRC() != nil {
			return data[:len(data)-len(rest)]
		}
		rest, next = after, b.NextOffset()
	}
}

func (r *Replicas) askForCopy(broker int32, request repairRequest) ([]byte, error) {
	ctx, cancel := context.WithTimeout(r.ctx, repairTimeout)
	defer cancel()
	conn, err := peer.DialNode(ctx, broker, r.image.Load().Brokers[broker].PeerAddr, r.opts.Endpoint.Hello(peer.Repair))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write(peer.AppendFrame(nil, body)); err != nil {
		return nil, err
	}
	return peer.ReadFrame(conn, maxRepairReply)
}

// serveRepair answers one request. Hanging up means "ask again", and not "no copy".
func (r *Replicas) serveRepair(conn *peer.Conn) {
	_ = conn.SetDeadline(time.Now().Add(repairTimeout))
	var request repairRequest
	body, err := peer.ReadFrame(conn, maxRepairRequest)
	if err != nil || json.Unmarshal(body, &request) != nil {
		return
	}
	p := r.View().Topic(request.Topic).Local(request.Index)
	if p == nil {
		return
	}
	slice, err := p.log.Read(engine.ReadRequest{Offset: request.From, Limit: request.To, MaxBytes: repairChunkBytes, AtLeastOne: true})
	defer slice.Release()
	var data []byte
	if _, damaged := errors.AsType[*engine.DamageError](err); err == nil {
		data, err = slice.AppendTo(nil)
	} else if damaged || errors.Is(err, engine.ErrOutOfRange) {
		err = nil
	}
	if err == nil {
		_, _ = conn.Write(peer.AppendFrame(nil, data))
	}
}
