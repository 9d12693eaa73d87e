package store

// Failure is an error that waiting may not mend. Run waits out every other.
type Failure struct {
	Kind FailureKind
	Err  error
}

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

// FailureKind says when a Failure ends Run.
type FailureKind uint8

// The kinds of failure. Any of them ends Run at once if the store has not yet answered that
// Run.
const (
	// Fatal ends any Run at once, as an unknown format must.
	Fatal FailureKind = iota + 1

	// Denied is a refusal of the credentials or their rights. Those may be in the middle of a
	// rotation, so a Run that has had an answer tries for a minute.
	Denied

	// Misdirected says that the client does not fit the server. A Run that has had an answer
	// takes it for a passing state of the server.
	Misdirected
)
