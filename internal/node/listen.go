package node

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/weirlog/weir/internal/peer"
)

// listen binds every port, so that a clash stops the start before the node
// makes itself known. Clients are not accepted until it is ready for them.
func (n *node) listen() error {
	for _, l := range n.cfg.Listeners {
		listener, err := bind(l.Bind, "clients")
		if err != nil {
			return err
		}
		n.listeners = append(n.listeners, listener)
	}
	listener, err := bind(n.cfg.PeerBind, "other nodes")
	if err != nil {
		return err
	}
	n.endpoint = peer.NewEndpoint(listener, n.cfg.ID, n.cfg.PeerAddr)
	return nil
}

func bind(addr, whom string) (*net.TCPListener, error) {
	listener, err := net.Listen("tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen for %s on %s: the port is in use; stop what is using it, or choose another in listeners", whom, addr)
	case err != nil:
		return nil, fmt.Errorf("cannot listen for %s on %s; check listeners: %w", whom, addr, err)
	}
	return listener.(*net.TCPListener), nil
}
