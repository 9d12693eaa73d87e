package durable

import (
	"container/list"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

func encode[T any](value T) error {
	_, err := newJSONCodec[T]().Encode(value)
	return err
}

type (
	timePointer *time.Time

	promoted struct{ Name string }
	twin     struct{ Name string }

	// writeOnly is an enum that cannot be read back.
	writeOnly int

	// date keeps its time in an unexported field.
	date struct{ at time.Time }

	// forgetful writes only one of its fields.
	forgetful struct{ kept, dropped int }

	// sameByID does not marshal itself, so its Equal must not excuse a loss.
	sameByID struct{ ID, amount int }

	// day keeps less of its time than it is given.
	day struct{ at time.Time }

	// stamp is a time under another name.
	stamp time.Time

	// money cannot be read back, and its Cmp panics on the zero value.
	money struct{ cents *big.Int }

	// card puts what it is given into its error, or into a panic.
	card struct{}

	// guarded takes its lock to marshal itself.
	guarded struct {
		mu     sync.Mutex
		counts map[int]int
	}

	// linked rebuilds a cycle of pointers.
	linked struct{ names *list.List }
)

func (writeOnly) MarshalJSON() ([]byte, error)       { return []byte(`"paid"`), nil }
func (d date) MarshalText() ([]byte, error)          { return d.at.MarshalText() }
func (d *date) UnmarshalText(text []byte) error      { return d.at.UnmarshalText(text) }
func (f forgetful) MarshalJSON() ([]byte, error)     { return json.Marshal(f.kept) }
func (f *forgetful) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &f.kept) }
func (s sameByID) Equal(other sameByID) bool         { return s.ID == other.ID }
func (l linked) MarshalText() ([]byte, error)        { return fmt.Append(nil, l.names.Front().Value), nil }

func (d day) MarshalText() ([]byte, error)         { return d.at.Truncate(24 * time.Hour).MarshalText() }
func (d *day) UnmarshalText(text []byte) error     { return d.at.UnmarshalText(text) }
func (s stamp) MarshalText() ([]byte, error)       { return time.Time(s).MarshalText() }
func (s *stamp) UnmarshalText(text []byte) error   { return (*time.Time)(s).UnmarshalText(text) }
func (money) MarshalJSON() ([]byte, error)         { return []byte("{}"), nil }
func (m money) Cmp(other money) int                { return m.cents.Cmp(other.cents) }
func (g *guarded) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &g.counts) }

func (g *guarded) MarshalJSON() ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return json.Marshal(g.counts)
}

func (*card) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		panic(string(data))
	}
	return &json.UnmarshalTypeError{Value: string(data), Type: reflect.TypeFor[card]()}
}

func (l *linked) UnmarshalText(text []byte) error {
	l.names = list.New()
	l.names.PushBack(string(text))
	return nil
}

func TestAValueThatCannotComeBackIsRefusedByName(t *testing.T) {
	const secret = "s3cret"
	now, counter, shared := time.Now(), new(atomic.Int64), new(sync.Map)
	counter.Add(1)
	shared.Store(secret, 1)
	for want, err := range map[string]error{
		"the field Order would not": encode(struct {
			time.Time
			Order int
		}{now, 41}),
		"the value does not get through": encode(struct {
			*time.Time
			Order int
		}{&now, 41}),
		"the field Day.at ":                 encode(struct{ Day day }{day{now}}),
		"the field cents ":                  encode(money{big.NewInt(1)}),
		"the field Rates.Rate does not get": encode(struct{ Rates []any }{[]any{1, &struct{ Rate float64 }{math.NaN()}}}),
		"the field amount would not come back from JSON as it is; export it": encode(sameByID{1, 2}),
		"the field Lines.amount ":      encode(struct{ Lines map[string][]*sameByID }{map[string][]*sameByID{secret: {nil, {1, 2}}}}),
		"the field at ":                encode(struct{ at time.Time }{now}),
		"the field forgetful.dropped ": encode(struct{ forgetful }{forgetful{1, 2}}),
		"the field dropped ":           encode(forgetful{1, 2}),
		"the field promoted.Name ": encode(struct {
			promoted
			twin
		}{promoted{secret}, twin{}}),
		"the field Status does not get": encode(struct{ Status writeOnly }{1}),
		"the field Unset does not get": encode(struct {
			Unset writeOnly
			Name  string
		}{0, secret}),
		"the field Err ":                           encode(struct{ Err error }{errors.New(secret)}),
		"does not fit the type fmt.Stringer":       encode[fmt.Stringer](time.Second),
		"does not keep the type durable.promoted":  encode[any](promoted{secret}),
		"does not keep the type time.Time":         encode(map[string]any{"at": now}),
		"does not keep the type []uint8":           encode([]any{[]byte(secret)}),
		"does not keep the type map[int]bool":      encode[any](map[int]bool{1: true}),
		"does not keep the type durable.writeOnly": encode[any](writeOnly(1)),
		"the field User.username ":                 encode(url.URL{User: url.User(secret)}),
		"the field Count.v ":                       encode(struct{ Count *atomic.Int64 }{counter}),
		"the field Cache.m ":                       encode(struct{ Cache *sync.Map }{shared}),
		"the field done ":                          encode(struct{ done func() }{func() {}}),
		"the field LocalMeanTime ":                 encode(struct{ LocalMeanTime time.Time }{now.In(time.FixedZone("", 3208))}),
		"the field Text would not come back from JSON as it is; it is not valid UTF-8": encode(struct{ Text []string }{[]string{secret + "\xff"}}),
		"give it keys that are valid UTF-8":                                            encode(map[string]int{secret + "\xff": 1}),
	} {
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), secret)
		}
	}
}

// Before Go 1.27, encoding/json writes a time behind a named pointer as an empty object.
func TestATimeBehindANamedPointerIsRefusedIfJSONLosesIt(t *testing.T) {
	now := time.Now()
	var got struct{ NamedPointer timePointer }
	sent := got
	sent.NamedPointer = &now
	data, err := json.Marshal(&sent)
	require.NoError(t, err)
	if json.Unmarshal(data, &got) == nil && now.Equal(*got.NamedPointer) {
		assert.NoError(t, encode(sent))
	} else {
		assert.ErrorContains(t, encode(sent), "the field NamedPointer ")
	}
}

func TestOrdinaryValuesPass(t *testing.T) {
	type label string
	type account struct {
		sync.Mutex
		once    sync.Once
		Balance int
		Skipped error `json:"-"`
		cache   []int `json:"-"`
		unset   *int
	}
	used := &account{Balance: 1, Skipped: errors.New("no"), cache: []int{1}, unset: nil}
	used.once.Do(used.Lock)
	var names linked
	require.NoError(t, names.UnmarshalText([]byte("a")))

	for name, err := range map[string]error{
		"nothing":         encode(struct{}{}),
		"the time":        encode(time.Now()),
		"a time in India": encode([]*time.Time{nil, pointerTo(time.Now().In(time.FixedZone("IST", 19800)))}),
		"a renamed time":  encode(stamp(time.Now())),
		"an unset number": encode(json.Number("")),
		"a wrapped time":  encode(date{time.Now()}),
		"times as keys":   encode(map[time.Time]int{time.Now(): 1, time.Now().Add(time.Hour): 2}),
		"omitempty": encode(struct {
			List []int          `json:",omitempty"`
			Map  map[string]int `json:",omitempty"`
		}{[]int{}, map[string]int{}}),
		"untyped": encode(map[string]any{
			"int": 1, "large": uint64(1 << 63), "float": float32(0.1), "text": label("a"), "nil": nil, "no list": []int(nil),
			"list": []string{"a"}, "nested": map[label]any{"a": []any{true, [1]int{1}}}, "number": json.Number("1.0"),
		}),
		"raw JSON":         encode([]json.RawMessage{nil, []byte(`{ "a": "<b>" }`)}),
		"a used mutex":     encode(used),
		"promoted fields":  encode(struct{ promoted }{promoted{"\ufffd"}}),
		"any bytes":        encode([]byte("\xff")),
		"addresses":        encode(struct{ A, B netip.Addr }{A: netip.IPv6Loopback()}),
		"a short IP":       encode(net.IP{127, 0, 0, 1}),
		"large numbers":    encode(map[string]*big.Rat{"zero": new(big.Rat), "third": big.NewRat(1, 3)}),
		"a rebuilt cycle":  encode(names),
		"an unset private": encode(sameByID{ID: 1}),
	} {
		assert.NoError(t, err, name)
	}
}

func TestAValueThatLocksToMarshalMayBeChangedMeanwhile(t *testing.T) {
	value := &guarded{counts: map[int]int{}}
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range 2000 {
			value.mu.Lock()
			value.counts[i%10]++
			value.mu.Unlock()
			runtime.Gosched()
		}
	})
	for range 200 {
		require.NoError(t, encode(value))
	}
	writer.Wait()
}

func pointerTo[T any](value T) *T { return &value }

// generator makes struct types and values of them. Its values have none of the
// differences that Codec allows, so reflect.DeepEqual can judge the check.
type generator struct{ *rand.Rand }

func pick[E any](g generator, choices ...E) E { return choices[g.IntN(len(choices))] }

func (g generator) newType(depth int) reflect.Type {
	switch choice := g.IntN(8); {
	case depth == 0 || choice < 3:
		return pick(g, reflect.TypeFor[int](), reflect.TypeFor[string](), reflect.TypeFor[float64](), reflect.TypeFor[[]byte](),
			reflect.TypeFor[time.Time](), reflect.TypeFor[any](), reflect.TypeFor[sameByID](), reflect.TypeFor[forgetful]())
	case choice == 3:
		return reflect.PointerTo(g.newType(depth - 1))
	case choice == 4:
		return reflect.SliceOf(g.newType(depth - 1))
	case choice == 5:
		return reflect.MapOf(pick(g, reflect.TypeFor[string](), reflect.TypeFor[int]()), g.newType(depth-1))
	}
	return g.newStruct(depth)
}

func (g generator) newStruct(depth int) reflect.Type {
	fields := make([]reflect.StructField, 1+g.IntN(3))
	for i := range fields {
		tag := pick(g, "", "", "", "same", "SAME", "Name", ",omitempty", ",omitzero", ",string")
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: g.newType(depth - 1), Tag: reflect.StructTag(`json:"` + tag + `"`)}
		fields[i].Anonymous = fields[i].Type.Kind() == reflect.Struct && fields[i].Type.Name() == "" && g.IntN(2) == 0
	}
	return reflect.StructOf(fields)
}

func (g generator) fill(v reflect.Value) {
	if g.IntN(5) == 0 {
		return
	}
	rare := func() int { return g.IntN(6) / 5 }
	text := pick(g, "a", "b", "é", "<\u2028>", "\ufffd") + strings.Repeat("\xff", rare()*rare())
	for _, leaf := range []any{g.Int(), text, g.NormFloat64(), []byte(text), time.Unix(g.Int64N(1e10), g.Int64N(1e9)).UTC(), sameByID{1, rare()}, forgetful{1, rare()}} {
		if v.Type() == reflect.TypeOf(leaf) {
			v.Set(reflect.ValueOf(leaf))
			return
		}
	}
	filled := func(t reflect.Type) reflect.Value {
		part := reflect.New(t).Elem()
		g.fill(part)
		return part
	}
	switch v.Kind() {
	case reflect.Interface:
		v.Set(reflect.ValueOf(pick[any](g, text, true, json.Number("1"), []any{text}, map[string]any{text: nil}, promoted{text})))
	case reflect.Pointer:
		v.Set(filled(v.Type().Elem()).Addr())
	case reflect.Slice:
		v.Set(reflect.Append(v, filled(v.Type().Elem()), filled(v.Type().Elem())))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(filled(v.Type().Key()), filled(v.Type().Elem()))
	case reflect.Struct:
		for i := range v.NumField() {
			g.fill(v.Field(i))
		}
	}
}

func TestAGeneratedValueIsRefusedExactlyIfItWouldChange(t *testing.T) {
	g, refused, plain := generator{seeded.Rand(t)}, 0, 0
	const values = 3000
	for range values {
		typ := g.newStruct(2 + g.IntN(2))
		sent, got := reflect.New(typ), reflect.New(typ)
		g.fill(sent.Elem())
		data, err := json.Marshal(sent.Interface())
		require.NoError(t, err)
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		decoder.UseNumber()
		err = decoder.Decode(got.Interface())
		if isPlainType(typ, 0) && isPlainValue(sent.Elem()) {
			plain++
			require.Equal(t, sent.Interface(), got.Interface(), "a value that is not checked")
		}
		if err != nil {
			continue
		}

		lost := findLoss(sent.Elem(), got.Elem())
		require.Equal(t, reflect.DeepEqual(sent.Interface(), got.Interface()), lost == nil, "%#v as %s: %v", sent.Elem(), data, lost)
		if lost != nil {
			refused++
			require.Contains(t, lost.Error(), "the field F")
		}
	}
	assert.InDelta(t, values/2, refused, values*0.4, "both results must be common")
	assert.Greater(t, plain, values/100)
}

func FuzzJSONCodecKeepsAStringOrRefusesIt(f *testing.F) {
	for _, seed := range []string{"", "text", "\xff", "\ufffd", `\ufffd`, "\\\xff", "\\ufffd\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		codec := newJSONCodec[string]()
		data, err := codec.Encode(value)
		require.Equal(t, string([]rune(value)) != value, err != nil)
		if err == nil {
			decoded, err := codec.Decode(data)
			require.NoError(t, err)
			require.Equal(t, value, decoded)
		}
	})
}

func TestADecodingErrorDoesNotQuoteTheValue(t *testing.T) {
	type value struct {
		Cards  map[string]struct{ Number int8 } `json:"cards"`
		At     time.Time
		Card   card
		Quoted int `json:",string"`
	}
	for stored, want := range map[string]string{
		`{"cards":{"4111":{"Number":4111}}}`: "the JSON number for the field cards.Number does not fit the type int8",
		`{"Card":4111}`:                      "does not fit",
		`{"Card":"4111"}`:                    "PanicError",
		`{"At":"4111"}`:                      "*time.ParseError",
		`{"Quoted":"x4111"}`:                 "",
		`{"At":4111x`:                        "not valid JSON",
		`{} 4111`:                            "there is more after the JSON value",
	} {
		_, err := newJSONCodec[value]().Decode([]byte(stored))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "4111")
	}
}

// listed writes itself, but leaves reading to encoding/json.
type listed []any

func (l listed) MarshalJSON() ([]byte, error) { return json.Marshal([]any(l)) }

func TestANumberInAnInterfaceStaysExactAtAnyDepth(t *testing.T) {
	type value struct{ Lists map[string]*listed }
	decoded, err := newJSONCodec[value]().Decode([]byte(`{"Lists":{"a":[9007199254740993]}}`))
	require.NoError(t, err)
	assert.Equal(t, &listed{json.Number("9007199254740993")}, decoded.Lists["a"])
}

// BenchmarkEncode shows what the check adds to the encoding of a struct of 100 bytes.
func BenchmarkEncode(b *testing.B) {
	type order struct {
		ID       int
		Customer string
		Cents    int64
		PlacedAt time.Time
	}
	value, codec := order{1041, "customer-1234567", 12999, time.Now()}, newJSONCodec[order]()
	for name, encode := range map[string]func() ([]byte, error){
		"unchecked": func() ([]byte, error) { return json.Marshal(&value) },
		"checked":   func() ([]byte, error) { return codec.Encode(value) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := encode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
