package rules

// Envelope is the type of the first field of a struct whose MarshalJSON only
// arranges the JSON of its exported fields. The default codec checks those
// fields, which it does not for other types that marshal themselves.
type Envelope struct{}
