package download

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Sayf writes one line to progress, which may be nil.
func Sayf(progress io.Writer, format string, args ...any) {
	if progress != nil {
		fmt.Fprintf(progress, format+"\n", args...)
	}
}

// newMeter counts the bytes written to it: as a bar on a terminal, and
// elsewhere as lines, which suit a log. A negative total is unknown.
func newMeter(progress io.Writer, name string, done, total int64) io.WriteCloser {
	if f, ok := progress.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		b := progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(f),
			progressbar.OptionSetDescription("Downloading "+name),
			progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond))
		_ = b.Set64(done)
		return bar{b, f}
	}
	l := &lines{out: progress, name: name, done: done, total: total, every: 5 * time.Second}
	l.report()
	return l
}

type bar struct {
	*progressbar.ProgressBar
	out io.Writer
}

// Write ignores a failure to draw, which must not fail the download.
func (b bar) Write(p []byte) (int, error) {
	_ = b.Add(len(p))
	return len(p), nil
}

func (b bar) Close() error {
	defer fmt.Fprintln(b.out)
	return b.Exit()
}

type lines struct {
	out         io.Writer
	name        string
	done, total int64
	every       time.Duration
	last        time.Time
}

func (l *lines) Write(p []byte) (int, error) {
	l.done += int64(len(p))
	if time.Since(l.last) >= l.every {
		l.report()
	}
	return len(p), nil
}

func (l *lines) Close() error {
	l.report()
	return nil
}

func (l *lines) report() {
	l.last = time.Now()
	if l.total <= 0 {
		Sayf(l.out, "Downloading %s: %s", l.name, amount(l.done))
		return
	}
	Sayf(l.out, "Downloading %s: %d%% of %s", l.name, 100*l.done/l.total, amount(l.total))
}

func amount(bytes int64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%d kB", (bytes+999)/1000)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}
