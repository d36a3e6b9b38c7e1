package events

// A Configuration is what an item of the type ConfigurationUpdate changes, from
// its place in a history on. A field that is zero leaves its setting as it is.
type Configuration struct {
	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning,omitzero"`
	Text struct {
		Format Format `json:"format"`
	} `json:"text,omitzero"`
	Tools ToolUpdate `json:"tools,omitzero"`
}

// A ToolUpdate changes which tools are offered. Replace, unless it is nil, takes the place of all of them.
type ToolUpdate struct {
	Add     []ToolEntry     `json:"add,omitzero"`
	Remove  []ToolReference `json:"remove,omitzero"`
	Replace []ToolEntry     `json:"replace,omitzero"`
}

// A ToolEntry either defines a tool, or names one that was defined earlier.
type ToolEntry struct {
	Definition *Tool          `json:"definition,omitzero"`
	Reference  *ToolReference `json:"reference,omitzero"`
}

// A ToolReference names a tool, or a whole namespace.
type ToolReference struct {
	Type      string `json:"type"`
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name,omitzero"`
}

func (i Item) configurationJSON() []byte {
	return JSON(struct {
		Type ItemType `json:"type"`
		ID   string   `json:"id"`
		*Configuration
	}{i.Type, i.ID, i.Configuration})
}
