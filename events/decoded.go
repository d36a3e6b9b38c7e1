package events

// A DecodeRequest asks a worker for the text of a model's token ids.
type DecodeRequest struct {
	TokenIDs []int `json:"ids"`
}

// Decoded is the text of token ids, special tokens included.
type Decoded struct {
	Text string `json:"text"`
	// Format is the raw format that the model is configured with, if any.
	Format string `json:"format,omitzero"`
	// Problem says why the ids could not be decoded.
	Problem *Problem `json:"problem,omitzero"`
}
