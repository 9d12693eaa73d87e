package harness

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
)

// itemsPerAccount is how many items each filter matches.
const itemsPerAccount = 10

// WhereSizes returns the numbers of items among which [CancelWhere] is compared, and their headings.
func WhereSizes(most int) (sizes []int, columns []string) {
	for _, n := range []int{most / 1000, most / 10, most} {
		sizes = append(sizes, max(n, itemsPerAccount))
		columns = append(columns, fmt.Sprint(sizes[len(sizes)-1]))
	}
	return sizes, columns
}

func itemsOfAccounts(from, to int) (items []delayqueue.Item[string]) {
	dueAt := time.Now().Add(time.Hour)
	for i := from * itemsPerAccount; i < to*itemsPerAccount; i++ {
		account := fmt.Sprint("account-", i/itemsPerAccount)
		items = append(items, delayqueue.Item[string]{ID: fmt.Sprint(account, ":", i), Topic: account, Value: strings.Repeat("v", 100), DueAt: dueAt})
	}
	return items
}

// CancelWhere fills an empty queue with n items, ten for each account. It returns the median time
// that canceling one account takes.
func CancelWhere(ctx context.Context, q *durable.Queue[string], n int) (got []Figure, err error) {
	const calls, step = 15, 100
	accounts := n / itemsPerAccount
	for from := 0; from < accounts && err == nil; from += step {
		err = q.Restore(ctx, itemsOfAccounts(from, min(from+step, accounts)))
	}
	for _, by := range []string{"topic", "prefix"} {
		times := make([]time.Duration, calls)
		for i := 0; i < calls && err == nil; i++ {
			items := itemsOfAccounts(i*accounts/calls, i*accounts/calls+1)
			filter, start := delayqueue.Filter{Topic: items[0].Topic}, time.Now()
			if by == "prefix" {
				filter = delayqueue.Filter{IDPrefix: filter.Topic + ":"}
			}
			var canceled int
			canceled, err = q.CancelWhere(ctx, filter)
			if times[i] = time.Since(start); err == nil && canceled != len(items) {
				err = fmt.Errorf("canceled %d items of %d", canceled, len(items))
			} else if err == nil {
				err = q.Restore(ctx, items)
			}
		}
		got = append(got, Time("CancelWhere by "+by, Percentile(times, 50)))
	}
	return got, err
}
