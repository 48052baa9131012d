// Slowlink runs a command in a network namespace of its own, in which every packet on loopback takes
// half a round trip to arrive. Packets are held in a TUN device, so TCP meets a real delay, and the
// kernel needs no netem. It needs root and iproute2.
//
//	go run ./test/slowlink 10ms bin/weir bench --acks 1,all --rate 100
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	device = "slow0"
	mtu    = 65535
	// maxHeld bounds the packets on the link. Beyond it the kernel queues some more, and then drops.
	maxHeld = 4096
)

// What comes from the device is delivered, and all else is sent into it.
var routing = []string{
	"link set lo up",
	fmt.Sprintf("link set %s mtu %d txqueuelen %d up", device, mtu, maxHeld),
	"route add default dev " + device + " src 127.0.0.1 table 100",
	"rule add pref 10 iif " + device + " lookup local",
	"rule add pref 20 ipproto tcp lookup 100",
	"rule add pref 30 lookup local",
	"rule del pref 0",
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "slowlink:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return errors.New("give a round trip, such as 10ms, and a command")
	}
	roundTrip, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	// The namespace is this thread's, and that of the processes that it starts.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("making a network namespace, which needs root: %w", err)
	}
	tun, err := openDevice()
	if err != nil {
		return fmt.Errorf("making a TUN device: %w", err)
	}
	for _, setting := range []string{"route_localnet", "accept_local"} {
		if err := os.WriteFile("/proc/sys/net/ipv4/conf/"+device+"/"+setting, []byte("1"), 0); err != nil {
			return err
		}
	}
	for _, line := range routing {
		if out, err := exec.Command("ip", strings.Fields(line)...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", line, err, out)
		}
	}
	go carry(tun, roundTrip/2)
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}

func openDevice() (int, error) {
	tun, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	request, err := unix.NewIfreq(device)
	if err != nil {
		return 0, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	return tun, unix.IoctlIfreq(tun, unix.TUNSETIFF, request)
}

// carry gives each packet back to the device after a delay. One that fails is lost, as on any link.
func carry(tun int, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	held, free := make(chan packet, maxHeld), make(chan []byte, maxHeld+2)
	go func() {
		for p := range held {
			// The runtime's timers would round a short wait up to a millisecond.
			for time.Until(p.due) > 0 {
				_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(time.Until(p.due)))), nil)
			}
			_, _ = unix.Write(tun, p.data)
			free <- p.data[:mtu]
		}
	}()
	for {
		var buf []byte
		select {
		case buf = <-free:
		default:
			buf = make([]byte, mtu)
		}
		if n, err := unix.Read(tun, buf); err == nil {
			held <- packet{buf[:n], time.Now().Add(delay)}
		}
	}
}
