package app

import "regexp"

var (
	// userinfo is greedy, because a malformed URL's password may contain anything.
	userinfo = regexp.MustCompile(`(\w+://).*@|[^\s"]*:\S*@`)
	password = regexp.MustCompile(`(password=)\S+`)
)

// Redact hides the passwords and tokens in a message that repeats what was typed.
func Redact(text string) string {
	return password.ReplaceAllString(userinfo.ReplaceAllString(text, "${1}xxxxx@"), "${1}xxxxx")
}
