// Package wire forwards one name to package request, until the gateway imports that directly.
package wire

import "respool/api/internal/request"

// Call is request.Call.
type Call = request.Call
