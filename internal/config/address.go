package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// address is a host and a port. The host may be empty, and an IPv6 one has no brackets.
type address struct {
	host string
	port int32
}

var hostPattern = regexp.MustCompile(`^[0-9A-Za-z._%:-]*$`)

func parseAddress(s string) (address, error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil || !hostPattern.MatchString(host) {
		return address{}, errors.New("write host:port, with an IPv6 host in brackets")
	}
	n, err := parseInteger(port, 1, 65535)
	if err != nil {
		return address{}, fmt.Errorf("the port %w", err)
	}
	return address{host, int32(n)}, nil
}

// parseRemote parses an address that is to be connected to.
func parseRemote(s string) (address, error) {
	a, err := parseAddress(s)
	if err == nil && a.wildcard() {
		err = errors.New("name a host that the other nodes can connect to")
	}
	return a, err
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

// wildcard reports whether a means every interface.
func (a address) wildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.host == "" || err == nil && ip.IsUnspecified()
}

func (a address) loopback() bool {
	ip, err := netip.ParseAddr(a.host)
	return strings.EqualFold(a.host, "localhost") || err == nil && ip.IsLoopback()
}

// clashes reports whether a and b cannot both be bound.
func (a address) clashes(b address) bool {
	return a.port == b.port && (a.wildcard() || b.wildcard() || sameHost(a.host, b.host))
}

// reachable returns a with a wildcard replaced by the name of this machine.
func (a address) reachable() address {
	if a.wildcard() {
		a.host = hostname()
	}
	return a
}

func sameHost(a, b string) bool {
	canonical := func(host string) string {
		if host = strings.ToLower(host); host == "localhost" {
			return "127.0.0.1"
		}
		return host
	}
	return canonical(a) == canonical(b)
}

func hostname() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}
