package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/apikey"
	"respool/internal/testkit"
	"respool/projector/fold"
	"respool/store"
)

// A record is what Postgres stores of one accepted response.
type record struct {
	ID   string
	Rule fold.Rule
	// Rows is the count of events in all its rows. Reading the log would pass over
	// a second writer's, or those beyond a gap.
	Rows int

	prompt   string
	events   []events.Event
	resource *events.Response
}

// readRecords reads every response that was ever accepted, whether or not a client knows of it.
func readRecords(t testing.TB, url string) []record {
	records := testkit.Query[[]record](t, url, `
		SELECT json_agg(r) FROM (
			SELECT id, rule, (SELECT sum(event_count) FROM log WHERE response_id = id) AS rows FROM responses ORDER BY id
		) r`)
	s, err := store.Open(t.Context(), url)
	require.NoError(t, err)
	defer s.Close()
	for i := range records {
		r := &records[i]
		turns, err := s.Turns(t.Context(), apikey.DefaultTenant, []string{r.ID})
		require.NoError(t, err)
		require.Len(t, turns, 1)
		r.prompt = turns[0].Input[0].Text()
		r.events, err = s.Events(t.Context(), r.ID, 0) // every log here is within one page
		require.NoError(t, err)
		r.resource, err = s.Response(t.Context(), apikey.DefaultTenant, r.ID)
		require.NoError(t, err)
	}
	return records
}

// The ways in which a response can break a promise.
var (
	errLost     = errors.New("a client was given a response that is not stored")
	errLog      = errors.New("the log is not whole")
	errSighting = errors.New("a client saw something else than is stored")
	errText     = errors.New("the text is not the engine's")
	errEnding   = errors.New("nothing that happened accounts for the ending")
)

// A tally counts responses that passed the check.
type tally struct {
	// Whole ones have all of the engine's text, and the others an exact prefix.
	Whole, Failed, Cancelled int
	// Unclaimed ones are those whose POST got no reply.
	Unclaimed int
	Events    int
}

func check(records []record, sightings []sighting) (tally, error) {
	var (
		sum      tally
		problems []error
	)
	seen := map[string]sighting{}
	for _, s := range sightings {
		seen[s.id] = s
	}
	for _, r := range records {
		s, claimed := seen[r.ID]
		delete(seen, r.ID)
		err := r.check()
		if err == nil && claimed {
			err = r.checkSighting(s)
		}
		switch {
		case err != nil:
			problems = append(problems, fmt.Errorf("%s: %w", r.ID, err))
		case r.resource.Status == events.Failed:
			sum.Failed++
		case r.resource.Status == events.Cancelled:
			sum.Cancelled++
		default:
			sum.Whole++
		}
		sum.Events += len(r.events)
		if !claimed {
			sum.Unclaimed++
		}
	}
	for id := range seen {
		problems = append(problems, fmt.Errorf("%s: %w", id, errLost))
	}
	return sum, errors.Join(problems...)
}

func (r *record) check() error {
	ending, err := testkit.CheckLog(r.events)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errLog, err)
	case r.Rows != len(r.events):
		return fmt.Errorf("%w: it reads as %d events, and its rows contain %d", errLog, len(r.events), r.Rows)
	case !bytes.Equal(events.JSON(ending), events.JSON(r.resource)):
		return fmt.Errorf("%w: the stored response is not its terminal event's", errEnding)
	}
	p, err := parsePrompt(r.prompt)
	if err != nil {
		return err
	}
	tokens, status := p.tokens(), events.Completed
	budget := ending.MaxOutputTokens
	if budget != nil && *budget < len(tokens) {
		tokens, status = tokens[:*budget], events.Incomplete
	}
	script, text := strings.Join(tokens, ""), ""
	if len(ending.Output) > 0 {
		text = ending.Output[0].Text()
	}
	// Faults may use up a response's tries, or keep a foreground stream's reader away.
	excused := ending.Status == events.Failed && r.Rule == fold.RuleLost || ending.Status == events.Cancelled && !ending.Background
	switch {
	case len(ending.Output) > 1 || !strings.HasPrefix(script, text) || ending.Status == status && text != script:
		return fmt.Errorf("%w: %q, not %q", errText, testkit.Outline(ending.Output), script)
	case ending.Status != status && !excused:
		return fmt.Errorf("%w: %s by the rule %q, with the error %v", errEnding, ending.Status, r.Rule, ending.Error)
	case ending.Status == status && (ending.Usage == nil || ending.Usage.OutputTokens != len(tokens)):
		return fmt.Errorf("%w: its usage is %+v for %d tokens", errText, ending.Usage, len(tokens))
	}
	return nil
}

func (r *record) checkSighting(s sighting) error {
	if s.polled != nil {
		if !bytes.Equal(events.JSON(s.polled), events.JSON(r.resource)) {
			return fmt.Errorf("%w: %s", errSighting, events.JSON(s.polled))
		}
		return nil
	}
	for i, event := range s.events[:min(len(s.events), len(r.events))] {
		if !reflect.DeepEqual(event, r.events[i]) {
			return fmt.Errorf("%w: %s for %s", errSighting, event.Data, r.events[i].Data)
		}
	}
	if len(s.events) != len(r.events) {
		return fmt.Errorf("%w: %d events for %d", errSighting, len(s.events), len(r.events))
	}
	return nil
}

// settle waits until every response has ended, and returns what there is to check.
func (f *fleet) settle(clients []*client) (records []record, sightings []sighting) {
	if f.t.Failed() {
		f.t.FailNow()
	}
	testkit.Until(f.t, "every accepted response has ended", func() bool {
		return testkit.Query[bool](f.t, f.postgres.url, `SELECT NOT EXISTS (SELECT FROM responses WHERE ended_at IS NULL)`)
	})
	for _, c := range clients {
		sightings = append(sightings, c.sighting)
	}
	return readRecords(f.t, f.postgres.url), sightings
}
