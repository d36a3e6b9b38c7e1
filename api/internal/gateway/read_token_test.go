package gateway

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzOnlyTheSignedTokenOpens(f *testing.F) {
	key := []byte("the deployment's secret")
	grant := ReadGrant{ResponseID: "resp_1", KeyID: "rsp_abcd1234", Expires: time.Unix(1_800_000_000, 0)}
	const signed = "rspt1.1800000000.rsp_abcd1234."
	valid := grant.token(key)
	signature := valid[len(signed):]
	f.Add("resp_1", valid)
	f.Add("resp_2", valid)
	f.Add("resp_1", grant.token([]byte("another secret")))
	for _, claims := range []string{
		"", "...", "rspt1.1900000000.rsp_abcd1234.", "rspt1.+1800000000.rsp_abcd1234.", "rspt1.1800000000..", "rspt2.1800000000.rsp_abcd1234.",
	} {
		f.Add("resp_1", claims+signature)
	}
	f.Fuzz(func(t *testing.T, responseID, token string) {
		opened, err := openReadToken(key, responseID, token)
		if responseID == grant.ResponseID && token == signed+signature {
			require.NoError(t, err)
			require.Equal(t, grant, opened)
		} else {
			require.ErrorIs(t, err, ErrBadReadToken)
		}
	})
}
