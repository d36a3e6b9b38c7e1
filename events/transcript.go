package events

// A Transcript is all that a model has generated for a response, as its engine
// sent it. A further attempt must go on from exactly here.
type Transcript struct {
	// Engine and Model are the kind of engine that generated it, and that engine's name for the model.
	Engine string `json:"engine"`
	Model  string `json:"model"`
	// Format is the raw format of the text, or empty if the engine parsed it.
	Format   string    `json:"format,omitzero"`
	Segments []Segment `json:"segments"`
	// TokenIDs are those that the engine reported, up to the last token that added text.
	TokenIDs []int `json:"token_ids,omitzero"`
	// Tries counts the attempts that were interrupted before they had added to it.
	Tries int `json:"tries,omitzero"`
	// Paused says that a worker stopped here, having found that it can go on without generating the output again.
	Paused bool `json:"paused,omitzero"`
}

// A Segment is a stretch of one kind of output: adjacent deltas of text, of reasoning, of a refusal, or of one call.
type Segment struct {
	Kind DeltaKind `json:"kind"`
	// Text is a call's arguments, or else the text.
	Text string `json:"text"`
	// Call has the first index, id and name that the engine sent for a call.
	Call CallHead `json:"call,omitzero"`
}

// The ways in which an attempt goes on from earlier output, as a KindContinue delta names them.
const (
	// ContinueAgain generated the output again from its start, and found it equal to the transcript.
	ContinueAgain = "again"
	// ContinueIDs gave the engine the token ids of the prompt and of the output.
	ContinueIDs = "ids"
	// ContinueText gave the engine the output as text.
	ContinueText = "text"
)
