package app

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Span is a duration that may be given in days, as 30d.
type Span time.Duration

// UnmarshalText reads one.
func (s *Span) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if number, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var days float64
		if days, err = strconv.ParseFloat(number, 64); err == nil {
			d, err = time.ParseDuration(strconv.FormatFloat(days*24, 'f', -1, 64) + "h")
		}
	}
	if err != nil || d < 0 {
		return fmt.Errorf("%q should look like 90m, 12h or 30d", text)
	}
	*s = Span(d)
	return nil
}
