package fold

import (
	"cmp"

	"respool/events"
)

// A response with MCP servers or compaction takes several steps, each with attempts of its
// own. This file chooses each next step. Any other response is one generation, and has no steps.

type stepKind int

const (
	generating stepKind = iota
	// summarising is a generation whose output becomes a compaction item.
	summarising
	// usingTools is an executor's work.
	usingTools
)

// steps is what lasts from one step to the next.
type steps struct {
	// base is the response's request. Fold.request is the current step's.
	base *events.Request
	kind stepKind
	// current is what the attempts of this step are given, and finished counts the steps before it.
	current  *events.Step
	finished int

	// usage is the sum of the finished steps, and spent is how much of max_output_tokens they took.
	usage *events.Usage
	spent int
	// isClientsTurn says that the model has called a client's tool, or that a call needs approval.
	isClientsTurn bool

	tools   toolLoop
	context modelContext
}

func (f *Fold) isIn(kind stepKind) bool { return f.steps != nil && f.steps.kind == kind }

// stepItems returns the output of the current step.
func (f *Fold) stepItems() []*item { return f.out.items[f.out.stepStart:] }

// beginSteps plans the first step. It emits nothing, since a response is accepted with one event.
func (f *Fold) beginSteps() {
	f.steps = &steps{base: f.request, tools: newToolLoop(f.request)}
	if compaction := f.request.Compaction; compaction != nil {
		f.steps.context.tokens = compaction.PromptTokens
	}
	f.steps.tools.queueNext()
	f.planStep()
}

// endGeneration ends a generation or a summary that is not to be tried again.
func (f *Fold) endGeneration(usage *events.Usage) {
	s := f.steps
	s.usage = sumOfUsage(s.usage, usage)
	switch {
	case f.verdict.Status != events.Completed:
		f.endResponse(s.usage)
	case s.kind == summarising:
		f.compact()
	case f.calls.hosted > 0:
		f.out.closeOpen(events.Completed)
		s.noteGenerated(cmp.Or(usage, &events.Usage{}))
		s.isClientsTurn = f.calls.forClient > 0
		s.tools.queueCalls(f.stepItems())
		f.goOn()
	default:
		f.run.OutOfCalls = f.calls.overLimit && f.calls.forClient == 0
		f.decideAndEnd()
	}
}

func (s *steps) noteGenerated(usage *events.Usage) {
	s.spent += usage.OutputTokens
	s.context.noteGenerated(usage)
}

// goOn follows a step that has finished. It begins the next, unless something ends the response here.
func (f *Fold) goOn() {
	s := f.steps
	s.tools.queueNext()
	if len(s.tools.queue) == 0 && f.endsBeforeGenerating() {
		// The output is whole as it is, so the response needs no empty message.
		f.out.staysEmpty = true
		f.decideAndEnd()
		return
	}
	s.finished++
	f.earlier, f.run, f.promptTokens = earlierAttempts{ofOtherSteps: f.state.Attempt}, run{}, 0
	f.state = State{Attempt: f.state.Attempt + 1}
	f.planStep()
}

// endsBeforeGenerating reports whether the model gets no further turn, and adds the reason to the evidence.
func (f *Fold) endsBeforeGenerating() bool {
	s, budget := f.steps, f.steps.base.MaxOutputTokens
	switch {
	case s.isClientsTurn, s.base.Compaction != nil && s.base.Compaction.Only:
	case f.steerOrdered:
		f.run.Steered = true
	case budget != nil && s.spent >= *budget:
		f.run.OutOfTokens = true
	case s.base.MCP != nil && s.tools.rounds >= s.base.MCP.MaxRounds:
		f.run.OutOfCalls = true
	case s.tools.cannotBeForced():
		f.run.Refused = true
		f.run.problem = &events.Problem{
			Code: events.CodeInvalidPrompt, Message: "tool_choice requires a call, but no MCP server lists a tool that it allows.",
		}
	default:
		return false
	}
	return true
}

func (f *Fold) decideAndEnd() {
	f.verdict = Decide(f.run.Evidence)
	f.endResponse(f.steps.usage)
}

// planStep sets up the next step: the tools' work if there is any, else a summary if one is due, else a generation.
func (f *Fold) planStep() {
	s := f.steps
	f.out.stepStart = len(f.out.items)
	if len(s.tools.queue) > 0 {
		s.kind = usingTools
		s.current = &events.Step{Tasks: s.tools.planTasks(len(f.out.items)), Trace: s.base.Trace}
		f.resetBuffers()
		return
	}
	s.context.read(f.out)
	if s.context.isDue(s.base.Compaction) {
		s.kind, s.current = summarising, s.summaryStep()
	} else {
		s.kind, s.current = generating, s.generationStep()
	}
	request := s.current.Request(s.base)
	request.Routes = s.tools.withRoutes(request.Routes)
	f.request = &request
	f.out.drafting = s.kind == summarising
	f.resetBuffers()
}

func (s *steps) generationStep() *events.Step {
	step := &events.Step{
		Items: s.context.items, ReplacesItems: s.context.isCompacted, Tools: s.tools.functions(), ToolChoice: s.tools.choice(),
	}
	if budget := s.base.MaxOutputTokens; budget != nil {
		step.MaxOutputTokens = new(*budget - s.spent)
	}
	return step
}

// sumOfUsage returns nil only if both are.
func sumOfUsage(a, b *events.Usage) *events.Usage {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	sum := *a
	sum.InputTokens += b.InputTokens
	sum.InputDetails.CachedTokens += b.InputDetails.CachedTokens
	sum.InputDetails.CacheWriteTokens += b.InputDetails.CacheWriteTokens
	sum.OutputTokens += b.OutputTokens
	sum.OutputDetails.ReasoningTokens += b.OutputDetails.ReasoningTokens
	sum.TotalTokens += b.TotalTokens
	return &sum
}
