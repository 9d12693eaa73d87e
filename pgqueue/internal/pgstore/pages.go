package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

func (s *Store) positionOf(ctx context.Context, page store.Page) (store.Position, error) {
	return page.Position(store.Position{Due: store.OldestMicros}, func(newest *int64) error { return s.query(ctx, "newest", nil, into(newest)) })
}

// Pending implements [store.Store].
func (s *Store) Pending(ctx context.Context, page store.Page) (items []store.Item, next store.Cursor, err error) {
	p, err := s.positionOf(ctx, page)
	if err != nil {
		return nil, "", err
	}
	bytes, given := 0, argsOf(page, p.ID)
	given["after_due"], given["after_seq"], given["newest"] = p.Due, p.Sequence, p.Newest
	err = s.newCall(given, variant{}).add(statement{"pending", variantOf(page)}, func(row pgx.Row) error {
		it, err := scanItem(row)
		items, bytes = append(items, it.Item), bytes+it.Size()
		p.Due, p.Sequence, p.ID = it.DueAt.UnixMicro(), it.seq, it.ID+"\x00"
		return err
	}).sendOn(ctx, s.Pool)
	return items, page.Next(p, len(items), bytes), err
}

// Dead implements [store.Store].
func (s *Store) Dead(ctx context.Context, page store.Page) (letters []store.Letter, next store.Cursor, err error) {
	p, err := s.positionOf(ctx, page)
	if err != nil {
		return nil, "", err
	}
	low, high := p.Sequence+1, p.Newest
	if page.NewestFirst && page.After != "" {
		low, high = 1, p.Sequence-1
	}
	letters, bytes, err := s.letters(ctx, low, high, p.ID, page)
	if len(letters) > 0 {
		last := letters[len(letters)-1]
		p.Sequence, p.ID = letterSeq(last.Key), last.Item.ID
	}
	return letters, page.Next(p, len(letters), bytes), err
}

// letters returns a page of the letters whose keys are from low to high, and its size.
func (s *Store) letters(ctx context.Context, low, high int64, firstID string, page store.Page) (letters []store.Letter, bytes int, err error) {
	given := argsOf(page, firstID)
	given["low"], given["high"] = low, high
	err = s.newCall(given, variant{}).add(statement{"letters", variantOf(page)}, func(row pgx.Row) error {
		var diedAt int64
		var reason []byte
		it, err := scanItem(row, &diedAt, &reason)
		letters = append(letters, store.Letter{Key: letterKey(it.seq), Item: it.Item, Reason: string(reason), At: time.UnixMicro(diedAt)})
		bytes += it.Size()
		return err
	}).send(ctx)
	return letters, bytes, err
}

// IDs implements [store.Store].
func (s *Store) IDs(ctx context.Context, filter rules.Filter) (ids []string, err error) {
	c := s.newCall(argsOf(store.Page{Filter: filter}, filter.IDPrefix), variant{})
	err = c.add(statement{"ids", variant{ByTopic: store.ByTopic(filter)}}, intoIDs(&ids)).sendOn(ctx, s.Pool)
	return ids, err
}

func intoIDs(ids *[]string) func(pgx.Row) error {
	return func(row pgx.Row) error {
		var id []byte
		err := row.Scan(&id)
		*ids = append(*ids, string(id))
		return err
	}
}

func argsOf(page store.Page, firstID string) args {
	return args{"size": page.Size, "topic": []byte(page.Filter.Topic), "first_id": []byte(firstID), "last_id": []byte(page.LastID())}
}

func variantOf(page store.Page) variant {
	return variant{NewestFirst: page.NewestFirst, ByTopic: store.ByTopic(page.Filter), ByPrefix: page.Filter.IDPrefix != "", WithoutValues: page.WithoutValues}
}
