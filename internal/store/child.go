package store

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/postern/postern/config"
)

// ErrLocked means that another Postern is using data_dir.
var ErrLocked = errors.New("another Postern is using this data_dir")

const noServer = `valkey-server was not found on PATH. Set valkey.url to a server that you run, or install Valkey or Redis 7:
  macOS:           brew install valkey
  Debian, Ubuntu:  sudo apt install valkey-server || sudo apt install redis-server
  without root:    micromamba create -y -p ~/valkey -c conda-forge valkey-server && export PATH="$PATH:$HOME/valkey/bin"`

// child is the Valkey that Postern runs for itself, on a private socket in data_dir.
type child struct {
	program, dir, socket string
	maxMemory            config.Size
	log                  *slog.Logger
	lock                 *os.File // on data_dir, for this Postern's life

	cancel context.CancelFunc
	done   chan struct{}
}

func socketPath(cfg *config.Config) string {
	return filepath.Join(string(cfg.DataDir), "valkey", "valkey.sock")
}

func findServer() (string, error) {
	for _, name := range []string{"valkey-server", "redis-server"} {
		if program, err := exec.LookPath(name); err == nil {
			return program, nil
		}
	}
	return "", errors.New(noServer)
}

func newChild(cfg *config.Config, log *slog.Logger) (*child, error) {
	c := &child{socket: socketPath(cfg), dir: filepath.Dir(socketPath(cfg)), maxMemory: cfg.Valkey.MaxMemory, log: log}
	var err error
	if c.program, err = findServer(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	if err := keepOwner(c.dir, os.Geteuid()); err != nil {
		return nil, err
	}
	if c.lock, err = lockFile(filepath.Join(string(cfg.DataDir), "lock")); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%w, %s: stop it, give each its own folder, or let them share a server with valkey.url", ErrLocked, cfg.DataDir)
	}
	return c, err
}

// keepOwner refuses root another user's folder. Valkey would leave files there that its owner cannot write.
func keepOwner(dir string, user int) error {
	var stat syscall.Stat_t
	if err := syscall.Stat(dir, &stat); err != nil {
		return fmt.Errorf("data_dir: %s: %w", dir, err)
	}
	if user == 0 && stat.Uid != 0 {
		return fmt.Errorf("data_dir: %s belongs to user %d, who could not write what root left there: run this as that user, as with sudo -u '#%[2]d'", dir, stat.Uid)
	}
	return nil
}

// start runs the server, again whenever it dies, until stop. It waits a few seconds for the first answer:
// a long log may take more to load, and traffic should pass through meanwhile.
func (c *child) start(ctx context.Context) error {
	var life context.Context
	life, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.done = make(chan struct{})
	exits := make(chan error, 1)
	if err := c.evict(ctx); err != nil {
		close(c.done)
		return err
	}
	go func() {
		defer close(c.done)
		runtime.LockOSThread() // Linux ties a child's life to the thread that started it
		for pause := time.Duration(0); Sleep(life, pause); pause = time.Second / 4 {
			if err := c.run(life); life.Err() == nil {
				c.log.Error("valkey stopped; restarting it", "error", err)
				select {
				case exits <- err:
				default:
				}
			}
		}
	}()
	for range 500 {
		if c.ask(ctx, "PING") == "+PONG" || !Sleep(ctx, 10*time.Millisecond) {
			break
		}
		if len(exits) > 0 {
			return fmt.Errorf("%s did not start: %w", c.program, <-exits)
		}
	}
	return ctx.Err()
}

// evict shuts down a server that outlived an earlier Postern, and waits until it has let go of its files.
func (c *child) evict(ctx context.Context) error {
	for range 600 {
		lock, err := lockFile(filepath.Join(c.dir, "lock"))
		if err == nil {
			return lock.Close()
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		c.ask(ctx, "SHUTDOWN")
		if !Sleep(ctx, 50*time.Millisecond) {
			break
		}
	}
	return fmt.Errorf("an earlier valkey-server still holds %s: stop it", c.dir)
}

// run runs the server once. It inherits a lock, so that two can never write the same log.
func (c *child) run(ctx context.Context) error {
	lock, err := lockFile(filepath.Join(c.dir, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	cmd := exec.CommandContext(ctx, c.program, //nolint:gosec // found on PATH
		"--port", "0", "--unixsocket", filepath.Base(c.socket), "--unixsocketperm", "600", "--loglevel", "warning",
		"--appendonly", "yes", "--appendfsync", "always", "--save", "",
		"--maxmemory", Itoa(c.maxMemory), "--maxmemory-policy", "noeviction", "--stream-node-max-bytes", "1024")
	output := &lastLines{log: c.log}
	cmd.Dir, cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = c.dir, []*os.File{lock}, output, output
	cmd.SysProcAttr = childAttributes()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	err = cmd.Run()
	return fmt.Errorf("%v: %s", err, output.text) //nolint:errorlint // err is nil after a clean exit, which is a fault here too
}

func (c *child) stop() {
	if c.cancel != nil {
		c.cancel()
		<-c.done
	}
	_ = c.lock.Close()
}

// ask sends one inline command, and returns the first line of the answer, if there is one.
func (c *child) ask(ctx context.Context, command string) string {
	conn, err := dialSocket(ctx, c.socket, &net.Dialer{}, nil)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = fmt.Fprintf(conn, "%s\r\n", command)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line)
}

// dialSocket reaches a socket whose path may be longer than the hundred or so bytes that connect(2) takes.
func dialSocket(ctx context.Context, path string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
	if len(path) > 100 {
		dir, err := os.MkdirTemp("/tmp", "postern")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		link := filepath.Join(dir, "socket")
		if err := os.Symlink(path, link); err != nil {
			return nil, err
		}
		path = link
	}
	return dialer.DialContext(ctx, "unix", path)
}

func lockFile(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// lastLines logs the server's output, and keeps the end of it to explain an exit.
type lastLines struct {
	log  *slog.Logger
	text string
}

func (l *lastLines) Write(p []byte) (int, error) {
	l.log.Debug("valkey says", "text", strings.TrimSpace(string(p)))
	l.text += string(p)
	l.text = l.text[max(len(l.text)-600, 0):]
	return len(p), nil
}
