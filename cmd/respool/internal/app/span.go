package app

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Span is a duration that may be given in days, as 30d.
type Span time.Duration

// UnmarshalText reads a duration that is not negative.
func (s *Span) UnmarshalText(text []byte) error {
	d, err := parseSpan(string(text))
	if err != nil || d < 0 {
		return fmt.Errorf("%q should look like 90m, 12h or 30d", text)
	}
	*s = Span(d)
	return nil
}

func parseSpan(text string) (time.Duration, error) {
	number, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	days, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return 0, err
	}
	// Going through ParseDuration refuses a number that would overflow.
	return time.ParseDuration(strconv.FormatFloat(days*24, 'f', -1, 64) + "h")
}
