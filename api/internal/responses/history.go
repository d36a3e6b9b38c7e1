package responses

import (
	"cmp"
	"encoding/json"
	"reflect"

	"respool/api/internal/request"
	"respool/events"
)

// maxToolChanges bounds the work of applying a history's configuration updates, since one entry can name many tools.
const maxToolChanges = 10_000

// toolFields is what a request itself says of tools. It can be applied only once the
// history is known, because the history's items may add tools that the choice names.
type toolFields struct {
	list   *toolList
	choice json.RawMessage
	hosted []string
}

// readHistory is the dialect's Call.ReadHistory.
func (f *toolFields) readHistory(prompt *events.Prompt) error {
	s := settings{request: &prompt.Request}
	for _, toolType := range f.hosted {
		s.LeaveOut(toolType)
	}
	for _, tool := range f.list.declared {
		if tool.Type != events.ToolMCP { // the fold offers a server's tools, once they are listed
			s.tools.Add(tool)
		}
	}
	for _, name := range f.list.deferred {
		s.tools.Defer(name)
	}
	for i := range prompt.Items {
		s.apply(&prompt.Items[i])
	}
	// Only a search that the client runs can load a deferred tool.
	if !s.tools.OffersSearch() {
		s.tools.LoadAll()
	}
	prompt.Items = plainItems(prompt.Items)
	s.tools.Offer(&s.Checker, s.request, readChoice(&s.Checker, &s.tools, f.choice), prompt.Items)
	// A response repeats the request's own list, which is stored only if it differs from the offered functions.
	if !reflect.DeepEqual(f.list.declared, s.request.Tools) {
		s.request.Declared = append([]events.Tool{}, f.list.declared...)
	}
	return s.Err()
}

// settings follows what a history's items change of a request.
type settings struct {
	request.Checker
	request *events.Request
	tools   request.Toolset
	// toolChanges counts the entries of the tool updates so far.
	toolChanges int
}

func (s *settings) apply(item *events.Item) {
	for _, tool := range item.Tools {
		s.tools.Add(tool)
	}
	update := item.Configuration
	if update == nil {
		return
	}
	s.request.ReasoningEffort = cmp.Or(update.Reasoning.Effort, s.request.ReasoningEffort)
	if update.Text.Format.Type != "" {
		s.request.Format = update.Text.Format
	}
	s.updateTools(update.Tools)
}

func (s *settings) updateTools(update events.ToolUpdate) {
	s.toolChanges += len(update.Add) + len(update.Remove) + len(update.Replace)
	if update.Replace != nil {
		s.toolChanges++
	}
	if s.toolChanges > maxToolChanges {
		s.Invalid("input", "may have at most %d changes of tools in its configuration updates, with those of its history", maxToolChanges)
		return
	}
	if update.Replace != nil {
		s.tools.RemoveAll()
		s.addEntries(update.Replace)
	}
	for _, named := range update.Remove {
		for _, name := range s.functions(&named) {
			s.tools.Remove(name)
		}
	}
	s.addEntries(update.Add)
}

// addEntries ignores a reference to a tool that is not defined. A request's own
// tools are not part of its history, so a later request may have dropped that tool.
func (s *settings) addEntries(entries []events.ToolEntry) {
	for _, entry := range entries {
		if entry.Definition != nil {
			s.tools.Add(*entry.Definition)
			continue
		}
		for _, name := range s.functions(entry.Reference) {
			s.tools.Restore(name)
		}
	}
}

// functions returns the names of the functions that stand for a tool, or for a namespace's tools.
func (s *settings) functions(named *events.ToolReference) []string {
	switch named.Type {
	case events.ToolNamespace:
		return s.tools.Members(named.Name)
	case events.ToolSearch:
		return []string{events.ToolSearchFunction}
	}
	return []string{events.FunctionName(named.Namespace, named.Name)}
}
