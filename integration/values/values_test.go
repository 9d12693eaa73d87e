package values_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/structpb"
	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/pgqueue"
	"github.com/delayqueue/delayqueue/redisqueue"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

type value struct {
	Message *apipb.Api
	Loose   *structpb.Struct // which marshals itself
	Stamped *stamped
	amount  int
}

type stamped struct {
	time.Time
	Order int
}

func TestEveryStoreBringsAValueBackOrRefusesIt(t *testing.T) {
	ctx := t.Context()
	db := queuetest.OpenDB(t, "sqlite", sqlitequeue.DSN(filepath.Join(t.TempDir(), "shop.db")))
	pool := queuetest.Must(pgxpool.New(ctx, pgtest.Start(t).URL()))(t)
	t.Cleanup(pool.Close)
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr()})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })

	used := value{
		Message: &apipb.Api{Name: "orders", Methods: []*apipb.Method{{Name: "close"}}},
		Loose:   queuetest.Must(structpb.NewStruct(map[string]any{"cents": 41}))(t),
	}
	wire := queuetest.Must(proto.Marshal(used.Message))(t) // which fills the message's caches
	queuetest.Must(proto.Marshal(used.Loose))(t)
	fromNewerPeer := new(apipb.Mixin)
	require.NoError(t, proto.Unmarshal(append(wire, 0x78, 1), fromNewerPeer)) // with a field number 15

	for name, q := range map[string]delayqueue.Scheduler[value]{
		"SQLite":     queuetest.Must(sqlitequeue.Open[value](ctx, db, "test", nil))(t),
		"PostgreSQL": queuetest.Must(pgqueue.Open[value](ctx, pool, "test", nil))(t),
		"Redis":      queuetest.Must(redisqueue.New[value](client, "test", nil))(t),
	} {
		require.NoError(t, q.Schedule(ctx, "a", used, time.Hour), name)
		for field, lossy := range map[string]value{
			"amount":                       {amount: 1},
			"Stamped.Order":                {Stamped: &stamped{time.Now(), 41}},
			"Message.Mixins.unknownFields": {Message: &apipb.Api{Mixins: []*apipb.Mixin{fromNewerPeer}}},
		} {
			assert.ErrorContains(t, q.Schedule(ctx, "a", lossy, time.Hour), "the field "+field+" would not come back", name)
		}
		item, _, err := q.Get(ctx, "a")
		require.NoError(t, err, name)
		assert.True(t, proto.Equal(used.Message, item.Value.Message) && proto.Equal(used.Loose, item.Value.Loose), name)
	}
}
