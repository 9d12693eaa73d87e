package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/durable"
)

// Dashboard reports what the views of the dashboard cost with a thousand pending items and dead
// letters, and with most items and a tenth as many letters. A topic has a hundred of each.
func Dashboard(ctx context.Context, report Report, most int, with WithQueue) error {
	sizes := [][2]int{{min(most, 1000), min(most, 1000)}, {most, most / 10}}
	columns := []string{fmt.Sprint(sizes[0][0], ", ", sizes[0][1]), fmt.Sprint(sizes[1][0], ", ", sizes[1][1])}
	topicOf := func(i int) string { return merchant(i / 100) }
	return report.Compare("Items, dead letters", columns, 1, func(column int) (got []Figure, err error) {
		err = with(Limits{}, func(q, _ *durable.Queue[string]) error {
			fail := func(context.Context, delayqueue.Item[string]) error { return delayqueue.Permanent(errors.New("503")) }
			page, err := dashboard.New(&dashboard.Options{AllowChanges: true}, dashboard.Watch("q", q))
			if err := errors.Join(err,
				fill(ctx, q, sizes[column][1], time.Now().Add(-time.Hour), topicOf),
				While(ctx, func(ctx context.Context) error { return q.Run(ctx, fail) }, q.WaitIdle),
				fill(ctx, q, sizes[column][0], time.Now().Add(time.Hour), topicOf),
			); err != nil {
				return err
			}
			for _, view := range [][2]string{
				{"The first page", "/"}, {"A queue's page", "/q"}, {"A look-up", "/q?id=merchant-0:7"},
				{"A topic", "/q?topic=merchant-0"}, {"A prefix", "/q?prefix=merchant-0:"},
			} {
				times := make([]time.Duration, 7)
				for i := range times {
					response, began := httptest.NewRecorder(), time.Now()
					page.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, view[1], nil))
					if times[i] = time.Since(began); strings.Contains(response.Body.String(), `<p class="alert bad">`) {
						return fmt.Errorf("%s shows an error: %s", view[1], response.Body)
					}
				}
				got = append(got, Time(view[0], Percentile(times, 50)))
			}
			return nil
		})
		return got, err
	})
}
