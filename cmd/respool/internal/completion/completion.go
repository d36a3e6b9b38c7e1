// Package completion completes a kong command line. Its scripts only pass the
// typed words to `respool __complete`, so they do not go stale with an upgrade.
package completion

import (
	"embed"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

//go:embed respool.bash respool.zsh respool.fish
var scripts embed.FS

// Script returns the code that a shell must load.
func Script(shell string) ([]byte, error) { return scripts.ReadFile("respool." + shell) }

// A Reply is what may stand at the cursor.
type Reply struct {
	// Paths leaves the word to the shell's own completion of files.
	Paths   bool
	Choices []Choice
}

// A Choice is one word. After --flag= it is the value alone.
type Choice struct{ Word, Help string }

// String is what the scripts read: "paths" or "words", then a line for each
// choice with a tab before its help.
func (r Reply) String() string {
	if r.Paths {
		return "paths\n"
	}
	text := "words\n"
	for _, choice := range r.Choices {
		text += choice.Word + "\t" + choice.Help + "\n"
	}
	return text
}

// Suggest completes the last of the words that follow the program's name.
func Suggest(root *kong.Node, words []string) Reply {
	if len(words) == 0 {
		words = []string{""}
	}
	at, current := place{command: root}, words[len(words)-1]
	for _, word := range words[:len(words)-1] {
		at.advance(word)
	}
	if name, value, joined := strings.Cut(current, "="); joined && at.flag(name) != nil {
		at.pending, current = at.flag(name), value
	} else if current == "=" && at.pending != nil {
		current = ""
	}
	reply := at.offer(current)
	reply.Choices = slices.DeleteFunc(reply.Choices, func(c Choice) bool { return !strings.HasPrefix(c.Word, current) })
	return reply
}

// A place is how far a command line has got.
type place struct {
	command *kong.Node
	// pending is the flag whose value comes next.
	pending *kong.Flag
	// arguments counts the positional ones so far.
	arguments int
	// literal is set after --.
	literal bool
}

// advance moves past one word.
func (p *place) advance(word string) {
	child := slices.IndexFunc(p.command.Children, func(n *kong.Node) bool { return n.Name == word })
	switch {
	case p.pending != nil:
		// bash makes three words of --flag=value.
		if word != "=" {
			p.pending = nil
		}
	case word == "--":
		p.literal = true
	case !p.literal && strings.HasPrefix(word, "-"):
		if flag := p.flag(word); flag != nil && !flag.IsBool() {
			p.pending = flag
		}
	case child >= 0:
		p.command, p.arguments = p.command.Children[child], 0
	default:
		p.arguments++
	}
}

func (p *place) flags() []*kong.Flag { return slices.Concat(p.command.AllFlags(true)...) }

func (p *place) flag(word string) *kong.Flag {
	for _, flag := range p.flags() {
		if word == "--"+flag.Name {
			return flag
		}
	}
	return nil
}

func (p *place) offer(current string) (reply Reply) {
	switch {
	case p.pending != nil:
		kind := p.pending.PlaceHolder
		return Reply{Paths: kind == "DIR" || strings.HasPrefix(kind, "FILE"), Choices: values(p.pending.Value)}
	case !p.literal && strings.HasPrefix(current, "-"):
		for _, flag := range p.flags() {
			reply.Choices = append(reply.Choices, Choice{"--" + flag.Name, summary(flag.Help)})
			if flag.Tag.Negatable != "" {
				reply.Choices = append(reply.Choices, Choice{"--no-" + flag.Name, summary(flag.Help)})
			}
		}
	case p.arguments < len(p.command.Positional):
		reply.Choices = values(p.command.Positional[p.arguments])
	default:
		for _, child := range p.command.Children {
			if !child.Hidden {
				reply.Choices = append(reply.Choices, Choice{child.Name, summary(child.Help)})
			}
		}
	}
	return reply
}

func values(of *kong.Value) (choices []Choice) {
	for word := range strings.FieldsFuncSeq(of.Enum, func(r rune) bool { return r == ',' }) {
		choices = append(choices, Choice{Word: word})
	}
	return choices
}

// summary is the first sentence of a help text.
func summary(help string) string {
	first, _, _ := strings.Cut(help, ". ")
	return strings.TrimSuffix(first, ".")
}
