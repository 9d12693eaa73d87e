package child

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/repeat"
)

// A replica has SeriesCount series with this period, which is short enough to keep it busy.
const (
	SeriesCount  = 12
	SeriesPeriod = 20 * time.Millisecond
)

// RunKey names a planned time of a series.
func RunKey(item delayqueue.Item[string]) string {
	return fmt.Sprint(item.ID, "@", item.PlannedAt.UnixMicro())
}

// serveSeries does what each replica of a service does: it calls Repeat, and then Run. In a
// [Shop] each run writes its key together with Complete.
func serveSeries(ctx context.Context, queue Queue) error {
	for n := 0; n < SeriesCount && ctx.Err() == nil; {
		if queue.Repeat(ctx, strconv.Itoa(n), "", repeat.Every(SeriesPeriod)) == nil {
			n++
		}
	}
	return queue.Run(ctx, func(ctx context.Context, item delayqueue.Item[string]) error {
		report(Event{Kind: HandlerStarted, Item: item, At: time.Now()})
		if shop, ok := queue.(Shop); ok {
			return shop.Expire(ctx, RunKey(item), func(Point) {})
		}
		return nil
	})
}
