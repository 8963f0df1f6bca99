"""Every option of curl, and what becomes of it.

A name is followed by its letter, if it has one, and by `=` if it takes a value.
"""

from typing import NamedTuple


class Option(NamedTuple):
    """One of curl's options. With neither a note nor a refusal, it is honoured or harmless."""

    name: str
    takes_value: bool
    note: str = ""
    refusal: str = ""


_HONOURED = """
    basic continue-at,C= cookie,b= crlf data,d= data-ascii= data-binary= data-raw= data-urlencode=
    disallow-username-in-url etag-compare= form,F= form-escape form-string= get,G globoff,g head,I
    header,H= json= junk-session-cookies,j max-time,m= next,: oauth2-bearer= path-as-is
    proto-default= range,r= referer,e= request,X= request-target= time-cond,z= upload-file,T= url=
    url-query= use-ascii,B user,u= user-agent,A=
"""
# These concern curl's own output, the tuning of a connection, or protocols other than HTTP.
_HARMLESS = """
    alpn append,a buffer ca-native clobber compressed compressed-ssh connect-timeout= create-dirs
    create-file-mode= disable,q disable-eprt disable-epsv egd-file= expect100-timeout= fail,f
    fail-early fail-with-body false-start ftp-account= ftp-alternative-to-user= ftp-create-dirs
    ftp-method= ftp-pasv ftp-port,P= ftp-pret ftp-skip-pasv-ip ftp-ssl-ccc ftp-ssl-ccc-mode=
    ftp-ssl-control happy-eyeballs-timeout-ms= hostpubmd5= hostpubsha256= http0.9 http1.1 http2
    ignore-content-length include,i ipv4,4 ipv6,6 keepalive keepalive-time= krb= libcurl=
    list-only,l location,L login-options= mail-auth= mail-from= mail-rcpt= mail-rcpt-allowfails npn
    output-dir= parallel-immediate progress-bar,# progress-meter pubkey= quote,Q= random-file= raw
    remote-header-name,J remote-time,R remove-on-error sasl-authzid= sasl-ir sessionid show-error,S
    show-headers silent,s ssl ssl-allow-beast ssl-no-revoke ssl-reqd ssl-revoke-best-effort sslv2,2
    sslv3,3 stderr= styled-output suppress-connect-headers tcp-fastopen tcp-nodelay telnet-option,t=
    tftp-blksize= tftp-no-options tlsv1,1 tlsv1.0 tlsv1.1 tlsv1.2 tr-encoding trace= trace-ascii=
    trace-config= trace-ids trace-time verbose,v write-out,w= xattr
"""
_NOTED = {
    "replies are kept in the results": """
        dump-header,D= etag-save= output,o= remote-name,O remote-name-all""",
    "the cookies that one job is given do not reach another": "cookie-jar,c=",
    "certificates are checked; to trust a private one, set ca_file in the lane's settings": """
        insecure,k""",
    "set ca_file in the lane's settings": "cacert= capath=",
    "set client_cert and client_key in the lane's settings": """
        cert,E= cert-type= key= key-type= pass= ssl-auto-client-cert""",
    "the lane's proxy setting decides": "noproxy=",
    "the lane's http2 setting decides between HTTP/1.1 and HTTP/2": """
        http1.0,0 http2-prior-knowledge http3""",
    "the lane's settings decide about retries": """
        retry= retry-all-errors retry-connrefused retry-delay= retry-max-time=""",
    "the lane's limits set the pace": "limit-rate= parallel,Z parallel-max= rate=",
    "the lane's settings limit a reply's size and time": """
        max-filesize= speed-limit,Y= speed-time,y=""",
    "the lane's follow_redirects setting decides, and credentials stay with their host": """
        location-trusted max-redirs= proto-redir=""",
    "the usual TLS versions and ciphers are offered": """
        ciphers= curves= tls-max= tls13-ciphers= tlsv1.3""",
}
_REFUSED = {
    "a proxy belongs to the lane, so set proxy in its settings and take the option out": """
        preproxy= proxy,x= proxy-anyauth proxy-basic proxy-cacert= proxy-capath= proxy-cert=
        proxy-cert-type= proxy-ciphers= proxy-crlfile= proxy-digest proxy-header= proxy-insecure
        proxy-key= proxy-key-type= proxy-negotiate proxy-ntlm proxy-pass= proxy-pinnedpubkey=
        proxy-service-name= proxy-ssl-allow-beast proxy-ssl-auto-client-cert proxy-tls13-ciphers=
        proxy-tlsauthtype= proxy-tlspassword= proxy-tlsuser= proxy-tlsv1 proxy-user,U= proxy1.0=
        proxytunnel,p socks4= socks4a= socks5= socks5-basic socks5-gssapi socks5-gssapi-nec
        socks5-gssapi-service= socks5-hostname=""",
    "a job goes to its URL's host, by the system's own route": """
        abstract-unix-socket= alt-svc= connect-to= dns-interface= dns-ipv4-addr= dns-ipv6-addr=
        dns-servers= doh-cert-status doh-insecure doh-url= haproxy-protocol hsts= interface=
        local-port= proto= resolve= unix-socket=""",
    "that way to sign in takes an exchange with the server, and a job is one request": """
        anyauth delegation= digest negotiate ntlm ntlm-wb service-name=""",
    "requests are not signed; a presigned URL works": "aws-sigv4=",
    "write the user and password with -u": "netrc,n netrc-file= netrc-optional",
    "TLS here has no such check or feature": """
        cert-status crlfile= engine= pinnedpubkey= tlsauthtype= tlspassword= tlsuser=""",
    "a POST that is redirected by 301, 302 or 303 becomes a GET": "post301 post302 post303",
    "requests go over HTTP/1.1 or HTTP/2": "http3-only",
    "write the options and values in the command itself": "config,K= variable=",
    "it sends no request": "help,h manual,M metalink version,V",
}

OPTIONS: dict[str, Option] = {}
LETTERS = {"N": "no-buffer"}


def _add(entries: str, note: str = "", refusal: str = "") -> None:
    for entry in entries.split():
        name, _, letter = entry.rstrip("=").partition(",")
        OPTIONS[name] = Option(name, entry.endswith("="), note, refusal)
        if letter:
            LETTERS[letter] = name


_add(_HONOURED + _HARMLESS)
for _reason, _entries in _NOTED.items():
    _add(_entries, note=_reason)
for _reason, _entries in _REFUSED.items():
    _add(_entries, refusal=_reason)
