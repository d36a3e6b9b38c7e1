package client

import (
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestNoEscapeReachesARealTerminal(t *testing.T) {
	t.Parallel()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer screen.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	r := against(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		send(w, strings.Join(frames("a\x1b", "]0;title\a", "\u009b2J"), ""))
	})
	r.Stdin, r.Stdout, r.Stderr = terminal, terminal, terminal
	require.ErrorContains(t, r.Ask(t.Context(), Question{}), "give a prompt")
	require.NoError(t, r.Tail(t.Context(), testID, -1))
	require.NoError(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // a closed terminal ends with EIO
	require.Equal(t, `a\x1b]0;title\a\u009b2J`+"\r\ncompleted\r\n", string(shown))
}
