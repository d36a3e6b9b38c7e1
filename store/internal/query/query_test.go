package query_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/store/internal/query"
)

type steps struct{ Extra bool }

const sql = `SELECT {{if .Extra}}@extra, {{end}}@a::int + @a, '@text'`

func TestAStatementIsAssembledOnceForEachChoiceOfSteps(t *testing.T) {
	template := query.MustParse[steps]("test.sql", sql)
	plain, err := template.Statement(steps{}, query.Args{"a": 1})
	require.NoError(t, err)
	require.Equal(t, &query.Statement{SQL: `SELECT $1::int + $1, '@text'`, Names: []string{"a"}}, plain)

	extra, err := template.Statement(steps{Extra: true}, query.Args{"a": 1, "extra": 2})
	require.NoError(t, err)
	require.Equal(t, &query.Statement{SQL: `SELECT $1, $2::int + $2, '@text'`, Names: []string{"extra", "a"}}, extra)

	again, err := template.Statement(steps{}, query.Args{"a": 3})
	require.NoError(t, err)
	require.Same(t, plain, again)
}

func TestArgumentsMustMatchTheSteps(t *testing.T) {
	template := query.MustParse[steps]("test.sql", sql)
	_, err := template.Statement(steps{Extra: true}, query.Args{"a": 1})
	require.ErrorContains(t, err, "extra")
	_, err = template.Statement(steps{}, query.Args{"a": 1, "extra": 2})
	require.ErrorContains(t, err, "extra")
}
