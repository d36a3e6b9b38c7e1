package app

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"

	"respool/internal/bus"
)

// joinNATS connects to an outside NATS, or returns an error with advice.
func (p *process) joinNATS() (*bus.Bus, error) {
	hosts, err := natsHosts(p.NATSURL)
	if err != nil {
		return nil, err
	}
	joined, err := bus.Connect(p.NATSURL, p.NATSNamespace, p.log, p.connectOptions()...)
	if err != nil {
		return nil, explainNATS(hosts, err)
	}
	return joined, nil
}

// natsHosts names the servers without their credentials, which the client
// library would print from a URL that it cannot parse.
func natsHosts(urls string) (string, error) {
	var hosts []string
	for text := range strings.FieldsFuncSeq(urls, func(r rune) bool { return r == ',' }) {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		if !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			hosts = nil
			break
		}
		hosts = append(hosts, u.Host)
	}
	if hosts == nil {
		return "", errors.New("--nats-url should look like nats://HOST:4222, with any TOKEN@ or USER:PASSWORD@ before the host percent-encoded")
	}
	return strings.Join(hosts, ", "), nil
}

func explainNATS(hosts string, err error) error {
	const where = "--nats-url or NATS_URL"
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, ofFile := errors.AsType[*fs.PathError](err)
	network, ofNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, bus.ErrNamespace):
		return err
	case errors.Is(err, nats.ErrNoServers):
		return fmt.Errorf("cannot reach NATS at %s; start it with `nats-server`, or correct %s", hosts, where)
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("the NATS at %s refused the credentials; "+
			"put TOKEN@ or USER:PASSWORD@ before the host in %s, or give --nats-creds", hosts, where)
	case untrusted:
		return fmt.Errorf("%w; give the authority of its certificate with --nats-ca", err)
	case ofFile:
		return fmt.Errorf("%w; check the files of --nats-creds, --nats-ca, --nats-cert and --nats-key", err)
	case ofNetwork && network.Timeout():
		return fmt.Errorf("no answer from NATS at %s; check the host and port in %s, and any firewall", hosts, where)
	}
	return fmt.Errorf("%w; check that %s is a NATS server, and the --nats-* flags", err, hosts)
}

func (n *NATS) connectOptions() (options []nats.Option) {
	if n.NATSCreds != "" {
		options = append(options, nats.UserCredentials(n.NATSCreds))
	}
	if n.NATSCA != "" {
		options = append(options, nats.RootCAs(n.NATSCA))
	}
	if n.NATSCert != "" {
		options = append(options, nats.ClientCert(n.NATSCert, n.NATSKey))
	}
	return options
}
