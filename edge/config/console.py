"""The `[console]` table: the console's address and its users."""

from typing import Annotated, Literal

from pydantic import Field, SecretStr, model_validator

from edge.config.base import Address, ConfigPath, ConfigSection, ListenAddress, ShortName

TOKEN_VARIABLE = "EDGE_INSPECT_TOKEN"
"""The environment variable that overrides `console.token`."""

AccessRight = Literal["view", "acknowledge", "signal", "judge", "manage"]
Token = Annotated[SecretStr, Field(min_length=16, strict=False)]


class ConsoleUser(ConfigSection):
    """An access token with limited rights."""

    name: ShortName = Field(
        description="The user's name, which is recorded with each of their actions."
    )
    token: Token = Field(
        description="The user's access token, of at least 16 characters. It must be unique."
    )
    rights: list[AccessRight] = Field(
        ["view"],
        min_length=1,
        description="What the user may do: `view` (read everything), `acknowledge` (acknowledge "
        "and shelve alarms), `signal` (send coil and line signals), `judge` (review "
        "defects and lock coils) and `manage` (reload the config, learn and select "
        "models).",
    )


class ConsoleConfig(ConfigSection):
    """The web console and the HTTP API."""

    listen: ListenAddress = Field(
        Address("127.0.0.1", 8470),
        description="The IP address and port to listen on. Any address other than loopback "
        "requires a token. Port 0 selects a free port.",
    )
    token: Token | None = Field(
        None,
        description="An access token with all rights, of at least 16 characters. Browsers ask for "
        "it as the password, with any user name. The environment variable "
        "`EDGE_INSPECT_TOKEN` overrides it.",
    )
    users: list[ConsoleUser] = Field(
        default_factory=list,
        max_length=1000,
        description="Additional tokens with limited rights, one `[[console.users]]` table each.",
    )
    certificate: ConfigPath | None = Field(
        None,
        description="A PEM certificate file, which enables HTTPS. Without it, tokens are sent "
        "unencrypted.",
    )
    key: ConfigPath | None = Field(
        None,
        description="The certificate's PEM private key file, with no passphrase. Omit it if the "
        "key is in the certificate file.",
    )

    @model_validator(mode="after")
    def _validate_credentials(self) -> "ConsoleConfig":
        tokens = [user.token for user in self.users]
        if self.token:
            tokens.append(self.token)
        if not self.listen.is_loopback and not tokens:
            raise ValueError(
                f"{self.listen} is open to the network, so it needs a token: "
                f"set console.token or {TOKEN_VARIABLE}"
            )
        if len(set(tokens)) < len(tokens):
            raise ValueError("two tokens are equal: give each user a token of their own")
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate: set console.certificate")
        return self
