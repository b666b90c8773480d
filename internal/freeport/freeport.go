// Package freeport reserves loopback ports for servers that stop and come back.
//
// A port from ":0" is not enough for those: while the server is down, the
// kernel may hand its port to anyone. These ports lie below the range that the
// kernel hands out, and each is marked as taken, for every process that uses
// this package, by a UDP socket with the same number.
package freeport

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"time"
)

const (
	lowest = 20000
	span   = 12000
	tries  = 200
)

// A Port is a TCP port that stays reserved until Release or the end of the process.
type Port struct {
	Number int
	Addr   string // 127.0.0.1:Number
	mark   net.PacketConn
}

// Reserve finds a port that nothing listens on and nobody has reserved.
func Reserve() (*Port, error) {
	var err error
	for range tries {
		var p *Port
		if p, err = reserve(lowest + rand.IntN(span)); err == nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("no free port on loopback: %w", err)
}

func reserve(number int) (*Port, error) {
	addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(number))
	mark, err := net.ListenPacket("udp", addr)
	if err != nil {
		return nil, err
	}
	trial, err := net.Listen("tcp", addr)
	if err != nil {
		_ = mark.Close()
		return nil, err
	}
	_ = trial.Close()
	return &Port{Number: number, Addr: addr, mark: mark}, nil
}

// Listen listens on the port. A child that this process is just starting holds
// a copy of every socket until its exec, so a listener that was closed a moment
// ago may still be in the way; Listen waits that out.
func (p *Port) Listen() (net.Listener, error) {
	for range tries {
		listener, err := net.Listen("tcp", p.Addr)
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("listen on %s: %w", p.Addr, syscall.EADDRINUSE)
}

// Release lets others reserve the port.
func (p *Port) Release() { _ = p.mark.Close() }
