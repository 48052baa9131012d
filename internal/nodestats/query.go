package nodestats

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
)

// ErrUnsupported means that the broker hung up, as Kafka does on an unknown API key.
var ErrUnsupported = errors.New("the broker does not report node statistics")

const (
	clientID      = "weir-bench"
	correlationID = 1
	maxResponse   = 1 << 20
)

// Query asks the node whose client listener is at addr for its report.
func Query(ctx context.Context, addr string) (Stats, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return Stats{}, fmt.Errorf("query node statistics: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	stats, err := exchange(conn)
	switch {
	case err == nil:
		return stats, nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		err = ErrUnsupported
	}
	return Stats{}, fmt.Errorf("query node statistics of %s: %w", addr, err)
}

func exchange(conn io.ReadWriter) (Stats, error) {
	be := binary.BigEndian
	request := be.AppendUint32(nil, uint32(10+len(clientID)))
	request = be.AppendUint16(request, uint16(APIKey))
	request = be.AppendUint16(request, 0)
	request = be.AppendUint32(request, correlationID)
	request = be.AppendUint16(request, uint16(len(clientID)))
	if _, err := conn.Write(append(request, clientID...)); err != nil {
		return Stats{}, err
	}

	var header [8]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return Stats{}, err
	}
	size, id := be.Uint32(header[:]), be.Uint32(header[4:])
	if size < 4 || size > maxResponse || id != correlationID {
		return Stats{}, fmt.Errorf("malformed response: %d bytes, correlation id %d", size, id)
	}
	body := make([]byte, size-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return Stats{}, err
	}
	var stats Stats
	err := json.Unmarshal(body, &stats)
	return stats, err
}
