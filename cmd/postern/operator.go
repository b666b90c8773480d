package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/operator"
	"github.com/postern/postern/outbox"
)

// operatorCommands talk to a running Postern.
type operatorCommands struct {
	Status        statusCommand        `cmd:"" help:"Show the backend, Valkey, the replicas, the queue, and the rooms that are stuck."`
	Explain       explainCommand       `cmd:"" help:"Tell one post's whole story."`
	List          listCommand          `cmd:"" help:"List the posts that are queued, stuck, failed or unknown, or whose fan-out failed."`
	Retry         retryCommand         `cmd:"" help:"Try posts, or their fan-outs, again."`
	Discard       discardCommand       `cmd:"" help:"Give posts up, and take them off the lists."`
	MarkDelivered markDeliveredCommand `cmd:"" help:"Vouch that the backend has posts, and fan them out."`
	Pause         pauseCommand         `cmd:"" help:"Stop sending in one room or all, while posts are still accepted."`
	Resume        resumeCommand        `cmd:"" help:"Undo a pause."`
	Drain         drainCommand         `cmd:"" help:"Wait until nothing is queued, in flight or awaiting fan-out."`
	Erase         eraseCommand         `cmd:"" help:"Erase all that is held on a user or a room."`
	Console       consoleCommand       `cmd:"" help:"Print a link that opens the console."`
	Token         tokenCommand         `cmd:"" help:"Print the operator API's token."`
}

// name is a room or a user. It cannot be empty: an unset shell variable must not widen a command.
type name string

func (n *name) UnmarshalText(text []byte) error {
	if *n = name(text); *n == "" {
		return errors.New("must not be empty")
	}
	return nil
}

type clientFlags struct {
	configFlag

	URL string `name:"url" env:"POSTERN_ADMIN_URL" help:"A replica's admin listener (default: admin.listen). With this and POSTERN_ADMIN_TOKEN, no file is read."`
}

func (f clientFlags) client() (operator.Client, error) {
	c := operator.Client{URL: f.URL, Token: os.Getenv("POSTERN_ADMIN_TOKEN")} // no flag, which ps would show
	if c.URL != "" && c.Token != "" {
		return c, nil
	}
	cfg, err := f.load()
	if err != nil {
		return c, err
	}
	if c.URL = cmp.Or(c.URL, operator.URL(cfg)); c.Token == "" {
		c.Token, err = admin.Token(cfg)
	}
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("no Postern has served with %s yet: %w", f.Config, err)
	}
	return c, err
}

// terminalFlags gives its command's Run a Terminal.
type terminalFlags struct {
	clientFlags

	JSON bool `name:"json" help:"Print JSON."`
}

func (f *terminalFlags) AfterApply(k *kong.Context) error {
	return k.BindToProvider(func() (*operator.Terminal, error) {
		client, err := f.client()
		return &operator.Terminal{Client: client, Out: os.Stdout, Progress: os.Stderr, JSON: f.JSON}, err
	})
}

type statusCommand struct{ terminalFlags }

func (*statusCommand) Run(ctx context.Context, t *operator.Terminal) error { return t.Status(ctx) }

type explainCommand struct {
	terminalFlags

	ID     string `arg:"" optional:"" help:"The post's id, as in Postern-Message-Id."`
	User   name   `help:"Without an id: its sender."`
	Room   name   `help:"Its room."`
	Key    name   `help:"Its idempotency key. Without one, the sender's latest posts are listed."`
	Device name   `help:"The sender's device, where keys are per device. Seldom needed."`
	Member name   `help:"Show only this member's row and acknowledgements."`
	Limit  uint   `default:"50" help:"The most members to show, or 0 for all."`
}

func (c *explainCommand) Run(ctx context.Context, t *operator.Terminal) error {
	sought := operator.Sought{ID: c.ID, User: string(c.User), Device: string(c.Device), Room: string(c.Room), Key: string(c.Key)}
	return t.Explain(ctx, sought, string(c.Member), int(c.Limit))
}

type filterFlags struct {
	Room   name `help:"Only posts to this room."`
	Sender name `help:"Only posts from this user."`
	Reason name `help:"Only posts that ended so: refused, unauthorized, expired, withdrawn, discarded or unconfirmed."`
}

func (f filterFlags) filter(list string) admin.Filter {
	return admin.Filter{List: list, Room: string(f.Room), Sender: string(f.Sender), Reason: outbox.Reason(f.Reason)}
}

type listCommand struct {
	terminalFlags
	filterFlags

	List  string `arg:"" enum:"queued,stuck,failed,unknown,fanout" help:"One of ${enum}."`
	Limit uint   `default:"50" help:"The most posts to show, or 0 for all."`
}

func (c *listCommand) Run(ctx context.Context, t *operator.Terminal) error {
	return t.List(ctx, c.filter(c.List), int(c.Limit))
}

type selectionFlags struct {
	terminalFlags
	filterFlags

	IDs []string `arg:"" optional:"" name:"id" help:"The posts."`
	All name     `placeholder:"LIST" help:"In place of ids: every post on a list. Without --yes, they are only counted."`
	Yes bool     `help:"Go ahead with --all."`
}

func (f *selectionFlags) Validate() error {
	if (f.All == "") == (len(f.IDs) == 0) || f.All == "" && f.filterFlags != (filterFlags{}) {
		return errors.New("give either ids, or --all LIST and any filters")
	}
	return nil
}

func (f *selectionFlags) selection() admin.Selection {
	return admin.Selection{IDs: f.IDs, All: f.All != "", Filter: f.filter(string(f.All)), DryRun: f.All != "" && !f.Yes}
}

type retryCommand struct {
	selectionFlags

	MayDouble bool `help:"Retry even unknown posts, which may then appear twice."`
}

func (c *retryCommand) Run(ctx context.Context, t *operator.Terminal) error {
	selection := c.selection()
	selection.MayDouble = c.MayDouble
	return t.Act(ctx, admin.Retry, selection)
}

type discardCommand struct{ selectionFlags }

func (c *discardCommand) Run(ctx context.Context, t *operator.Terminal) error {
	return t.Act(ctx, admin.Discard, c.selection())
}

type markDeliveredCommand struct {
	selectionFlags

	EventID string `help:"The backend's id of the one post, for its rows."`
}

func (c *markDeliveredCommand) Run(ctx context.Context, t *operator.Terminal) error {
	selection := c.selection()
	selection.EventID = c.EventID
	return t.Act(ctx, admin.MarkDelivered, selection)
}

type roomsFlags struct {
	terminalFlags

	Room name `arg:"" optional:"" help:"The room."`
	All  bool `help:"All rooms."`
}

func (f *roomsFlags) rooms() admin.Rooms { return admin.Rooms{Room: string(f.Room), All: f.All} }

type pauseCommand struct{ roomsFlags }

func (c *pauseCommand) Run(ctx context.Context, t *operator.Terminal) error {
	return t.Pause(ctx, c.rooms())
}

type resumeCommand struct{ roomsFlags }

func (c *resumeCommand) Run(ctx context.Context, t *operator.Terminal) error {
	return t.Resume(ctx, c.rooms())
}

type drainCommand struct {
	terminalFlags

	Timeout time.Duration `placeholder:"DURATION" help:"Fail after this long (default: never)."`
}

func (c *drainCommand) Run(ctx context.Context, t *operator.Terminal) error {
	if c.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	return t.Drain(ctx)
}

type eraseCommand struct {
	terminalFlags

	User name `xor:"subject" required:"" help:"The user."`
	Room name `xor:"subject" required:"" help:"The room."`
	Yes  bool `help:"Go ahead. Without this it is a dry run, which only counts."`
}

func (c *eraseCommand) Run(ctx context.Context, t *operator.Terminal) error {
	return t.Erase(ctx, admin.Erasure{User: string(c.User), Room: string(c.Room), DryRun: !c.Yes})
}

type consoleCommand struct{ clientFlags }

func (c *consoleCommand) Run() error {
	client, err := c.client()
	if err == nil {
		_, err = fmt.Println(admin.ConsoleLink(client.URL, client.Token))
	}
	return err
}

type tokenCommand struct{ clientFlags }

func (c *tokenCommand) Run() error {
	client, err := c.client()
	if err == nil {
		_, err = fmt.Println(client.Token)
	}
	return err
}
