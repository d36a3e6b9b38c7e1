package store

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"respool/store/internal/query"
)

// A Claim gives one response the right to make an approved call.
type Claim struct {
	// RequestID is the id of the approval request.
	RequestID string
	// Number counts from 1. An accept fails if its claim's number is taken.
	Number int
	// ResponseID is set in the result of LatestClaims.
	ResponseID string
}

func approvalKey(tenant, requestID string) []byte {
	tenantDigest := sha256.Sum256([]byte(tenant))
	key := sha256.Sum256(append(tenantDigest[:], requestID...))
	return key[:]
}

// LatestClaims returns the latest claim to each approval, in the order given. It has the number 0 if there is none.
func (s *Store) LatestClaims(ctx context.Context, tenant string, requestIDs []string) ([]Claim, error) {
	keys := make([][]byte, len(requestIDs))
	for i, id := range requestIDs {
		keys[i] = approvalKey(tenant, id)
	}
	var (
		claims []Claim
		row    Claim
	)
	err := s.each(ctx, `
		SELECT coalesce(number, 0), coalesce(response_id, '')
		FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (key, n)
		LEFT JOIN LATERAL (SELECT * FROM approval_claims WHERE approval = key ORDER BY number DESC LIMIT 1) latest ON true
		ORDER BY n`, []any{keys}, []any{&row.Number, &row.ResponseID}, func() error {
		row.RequestID = requestIDs[len(claims)]
		claims = append(claims, row)
		return nil
	})
	return claims, err
}

// bindClaims sets the arguments of the step Claims of sql/accept.sql, and reports whether the rows need it.
func bindClaims(args query.Args, rows []acceptRow) bool {
	type claimRow struct {
		Claim
		of *Accepted
	}
	var claims []claimRow
	for _, row := range rows {
		for _, claim := range row.Claims {
			claims = append(claims, claimRow{Claim: claim, of: row.Accepted})
		}
	}
	if len(claims) == 0 {
		return false
	}
	args["claim_approval"] = query.Column(claims, func(c claimRow) []byte { return approvalKey(c.of.Tenant, c.RequestID) })
	args["claim_number"] = query.Column(claims, func(c claimRow) int32 { return int32(c.Number) })
	args["claim_response_id"] = query.Column(claims, func(c claimRow) string { return c.of.ID })
	return true
}

// IsClaimTaken reports whether an accept failed because another response has just claimed one of its approvals.
func IsClaimTaken(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && cause.ConstraintName == "approval_claims_pkey"
}
