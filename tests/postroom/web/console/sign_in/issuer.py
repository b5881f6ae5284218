"""An OpenID Connect issuer on loopback, which checks the client, the redirect URI and PKCE as a real one does."""

import base64
import hashlib
import secrets
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from postroom.demo.loopback import on_loopback
from postroom.web.app import build_app
from postroom.web.server import listen, local_url, serving_in_thread
from tests.postroom.web.console.site import Site

CLIENT_ID, CLIENT_SECRET = "console", "the-secret-of-the-client"


class Issuer:
    def __init__(self, redirect_uri):
        self.redirect_uri = redirect_uri
        self.key = self.signing_key = ec.generate_private_key(ec.SECP256R1())
        self.claims = {"sub": "ann", "email": "AP@example.com", "email_verified": True}
        self.profile, self.granted, self.secret, self.down = {"sub": "ann"}, None, CLIENT_SECRET, False
        self.asked = {}
        self.app = FastAPI()
        self.app.get("/.well-known/openid-configuration")(self.discovery)
        self.app.get("/keys")(self.keys)
        self.app.get("/userinfo")(lambda: self.profile)
        self.app.get("/authorize")(self.ask)
        self.app.post("/authorize")(self.approve)
        self.app.post("/token")(self.token)

    def discovery(self):
        paths = {"jwks_uri": "keys", "token_endpoint": "token", "userinfo_endpoint": "userinfo"}
        endpoints = {name: f"{self.url}/{path}" for name, path in paths.items()}
        # To a browser, localhost is another site than the console's 127.0.0.1.
        page = f"{self.url.replace('127.0.0.1', 'localhost')}/authorize"
        return {"issuer": self.url, "authorization_endpoint": page, **endpoints}

    def keys(self):
        return {"keys": [jwt.get_algorithm_by_name("ES256").to_jwk(self.key.public_key(), as_dict=True)]}

    def ask(self):
        return HTMLResponse('<link rel="icon" href="data:,"><form method="post"><button>Continue</button></form>')

    def approve(self, request: Request):
        asked, code = dict(request.query_params), secrets.token_urlsafe()
        assert (asked["client_id"], asked["redirect_uri"]) == (CLIENT_ID, self.redirect_uri)
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        self.asked[code] = asked
        return RedirectResponse(f"{self.redirect_uri}?{urlencode({'code': code, 'state': asked['state']})}", 303)

    async def token(self, request: Request):
        if self.down:
            return HTMLResponse("Bad gateway", 502)
        form = await request.form()
        basic = f"Basic {base64.b64encode(f'{CLIENT_ID}:{self.secret}'.encode()).decode()}"
        if request.headers.get("Authorization", form.get("client_id")) != (basic if self.secret else CLIENT_ID):
            return JSONResponse({"error": "invalid_client"}, 401)
        asked = self.asked.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (asked.get("code_challenge"), form["redirect_uri"]) != (challenge.decode(), self.redirect_uri):
            return JSONResponse({"error": "invalid_grant"}, 400)
        claims = {"iss": self.url, "aud": CLIENT_ID, "exp": time.time() + 600, "nonce": asked["nonce"]} | self.claims
        id_token = jwt.encode({name: each for name, each in claims.items() if each}, self.signing_key, "ES256")
        grant = {"access_token": "opaque", "token_type": "Bearer", "id_token": id_token}
        return grant | ({"scope": self.granted} if self.granted else {})


@contextmanager
def console_with_issuer(postroom, **env):
    with listen("127.0.0.1", 0) as listener:
        url = local_url(listener)
        issuer = Issuer(f"{url}/login/sso/callback")
        with on_loopback(issuer.app) as issuer.url:
            postroom.env |= {"POSTROOM_PUBLIC_URL": url, "POSTROOM_OAUTH_ISSUER": issuer.url}
            postroom.env |= {"POSTROOM_OAUTH_CLIENT_ID": CLIENT_ID, "POSTROOM_OAUTH_CLIENT_SECRET": CLIENT_SECRET} | env
            with serving_in_thread(build_app(postroom.program, "127.0.0.1"), listener):
                yield Site(postroom, url), issuer
