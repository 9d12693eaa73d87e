// Shop plays a month of a small shop in a moment, on a mock clock and a temporary
// SQLite file. It prints what the customers do, and each mail and webhook that follows.
// The shop itself is in the folder shop.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue/sqlitequeue"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shop"
)

func main() {
	slog.SetLogLoggerLevel(slog.LevelError) // the story tells of the failed webhooks itself
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	folder, err := os.MkdirTemp("", "shop")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	db, err := sql.Open("sqlite", sqlitequeue.DSN(filepath.Join(folder, "shop.db")))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	db.SetMaxOpenConns(1)

	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		return err
	}
	c := &console{out: out, clock: clock.NewMock(), zone: berlin, lastMail: map[string]string{}}
	c.clock.Set(time.Date(2027, time.January, 31, 10, 0, 0, 0, berlin))
	s, err := shop.Open(ctx, shop.SQLite(db), c, c.clock)
	if err != nil {
		return err
	}
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	defer func() { err = errors.Join(err, s.Close(), <-stopped) }()
	if err := s.WaitIdle(ctx); err != nil {
		return err
	}
	return play(ctx, s, c)
}

func play(ctx context.Context, s *shop.Shop, c *console) error {
	const ann, bob = 1, 2
	buy := func(order, account int, merchant string) error {
		o := shop.Order{ID: order, Account: account}
		return errors.Join(s.Place(ctx, o, merchant), s.Pay(ctx, o))
	}
	for _, step := range []struct {
		story string
		do    func() error
		wait  time.Duration
	}{
		{"Ann and Bob sign up. Ann places order 41, and does not pay.", func() error {
			return errors.Join(s.SignUp(ctx, ann, "ann@example.com"), s.SignUp(ctx, bob, "bob@example.com"),
				s.Place(ctx, shop.Order{ID: 41, Account: ann}, "acme"))
		}, time.Hour},
		{"Ann pays order 42 at globex, whose server is down.", func() error { return buy(42, ann, "globex") }, 2 * time.Hour},
		{"Bob pays three orders at acme, which takes five webhooks a second.", func() error {
			return errors.Join(buy(43, bob, "acme"), buy(44, bob, "acme"), buy(45, bob, "acme"))
		}, 24 * time.Hour},
		{"Bob deletes his account. Four weeks pass, and only Ann is mailed and billed.", func() error {
			return s.DeleteAccount(ctx, bob)
		}, 28 * 24 * time.Hour},
	} {
		_, _ = fmt.Fprintln(c.out, step.story)
		if err := step.do(); err != nil {
			return err
		}
		if err := s.Nightly.Advance(ctx, step.wait); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(c.out, "Left out: %d nightly reports that were the same as the night before.\n", c.repeated)
	return err
}

// console stands in for the mail relay and the merchants' servers.
type console struct {
	out   io.Writer
	clock *clock.Mock
	zone  *time.Location

	mu       sync.Mutex
	lastMail map[string]string
	repeated int
	refused  int
}

func (c *console) Mail(_ context.Context, to, text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastMail[to] == text {
		c.repeated++
		return nil
	}
	c.lastMail[to] = text
	return c.print("mail to " + to + ": " + text)
}

func (c *console) Post(_ context.Context, hook shop.Webhook) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	line := fmt.Sprintf("webhook to %s: order %d is %s", hook.Merchant, hook.Order, hook.Status)
	if hook.Merchant == "globex" && c.refused < 2 {
		c.refused++
		return errors.Join(c.print(line+" (fails)"), errors.New("503 Service Unavailable"))
	}
	return c.print(line)
}

func (c *console) print(line string) error {
	_, err := fmt.Fprintf(c.out, "  %s  %s\n", c.clock.Now().In(c.zone).Format("Jan 02 15:04:05.0"), line)
	return err
}
