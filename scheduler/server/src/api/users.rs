//! Users' roles and tokens.

use isotach_proto::client::{self, NewToken, TokenList, TokenRequest, User, UserList};
use isotach_workflow::Span;

use super::checks::{ensure_valid, parse, short_text, span};
use super::{Api, Error};
use crate::access::{EVERYONE_ELSE, Kind, Registry, Role, Token, Via};
use crate::accounts;
use crate::clock::wall_time;

const TOKEN_LIFETIME: Span = Span::from_secs(90 * 86_400);
const TOKENS_A_USER: usize = 100;

impl Api {
    pub fn who_am_i(&self) -> User {
        user(&self.caller().name, self.caller().role)
    }

    pub fn users(&self) -> UserList {
        let registry = self.registry();
        let mut names: Vec<_> = registry.roles.keys().map(String::as_str).collect();
        names.extend([EVERYONE_ELSE, "root", accounts::own_name()]);
        names.sort_unstable();
        names.dedup();
        UserList { users: names.into_iter().map(|name| user(name, registry.role_of(name))).collect() }
    }

    pub async fn set_role(&self, User { name, role }: User) -> Result<(), Error> {
        if name != EVERYONE_ELSE {
            check_user(&name)?;
        }
        if Registry::is_always_administrator(&name) {
            return Err(Error::Refused(format!("{name} can write the state, so is always an administrator")));
        }
        let (what, change) = match &*role {
            "" => (format!("return {name} to the default role"), Kind::Role.remove(name)),
            role => {
                let role: Role = parse(role)?;
                if name == EVERYONE_ELSE && role > Role::Researcher {
                    let rule = "the default role is none, viewer or researcher: name operators one by one";
                    return Err(Error::Denied(rule.into()));
                }
                (format!("give {name} the role {role}"), Kind::Role.set(name, role))
            }
        };
        self.edit(what, |_| Ok(vec![change])).await
    }

    pub async fn create_token(&self, request: TokenRequest) -> Result<NewToken, Error> {
        let caller = self.caller();
        let user = request.user.map_or_else(|| caller.name.clone(), Into::into);
        check_user(&user)?;
        if !self.may_make_tokens() {
            return Err(Error::Denied("a token cannot make tokens: ask on the scheduler's host".into()));
        }
        if !self.manages_tokens_of(&user) {
            return Err(Error::Denied("only an administrator makes tokens for others".into()));
        }
        let held = self.registry().role_of(&user).min(caller.role);
        let role = request.role.as_deref().map_or(Ok(held), parse)?;
        if role > held || held == Role::None {
            return Err(Error::Refused(format!("{user} has the role {held}, and a token cannot allow more")));
        }
        let now = wall_time();
        let expires = now + request.lifetime_s.map_or(Ok(TOKEN_LIFETIME), |it| span("the lifetime", it))?;
        let (text, note) = (format!("isotach_{}", Token::draw()), short_text("the note", request.note)?);
        let hash = Token::hash(&text);
        let token = Token { id: Token::id_of(&hash), user, role, expires, note };

        let what = format!("make token {} for {} as {role}", token.id, token.user);
        self.edit(what, |registry| {
            let (live, expired) = registry.tokens.iter().partition::<Vec<_>, _>(|(_, it)| now < it.expires);
            if live.iter().filter(|(_, it)| it.user == token.user).count() >= TOKENS_A_USER {
                return Err(Error::Refused(format!("a user may have {TOKENS_A_USER} tokens: revoke one")));
            }
            let removals = expired.into_iter().map(|(hash, _)| Kind::Token.remove(hash));
            Ok(removals.chain([Kind::Token.set(hash, &token)]).collect())
        })
        .await?;
        let client::Token { id, user, role, expires, .. } = view(&token);
        Ok(NewToken { id, token: text, user, role, expires })
    }

    /// If any token could, a stolen one would outlive its revocation.
    pub fn may_make_tokens(&self) -> bool {
        !self.is_mere_token() || self.has_just_signed_in()
    }

    pub(super) fn is_mere_token(&self) -> bool {
        matches!(self.caller().via, Via::Token { .. }) && self.caller().role < Role::Administrator
    }

    pub fn tokens(&self) -> TokenList {
        let (registry, now) = (self.registry(), wall_time());
        let shown = registry.tokens.values().filter(|it| now < it.expires && self.manages(it));
        let mut tokens: Vec<_> = shown.map(view).collect();
        tokens.sort_by(|a, b| (&a.user, &a.expires).cmp(&(&b.user, &b.expires)));
        TokenList { tokens }
    }

    pub async fn revoke_token(&self, id: &str) -> Result<(), Error> {
        self.edit(format!("revoke token {id}"), |registry| {
            let found = registry.token(id).filter(|(_, token)| self.manages(token));
            let (hash, _) = found.ok_or_else(|| Error::NotFound(format!("there is no token {id:.12}")))?;
            Ok(vec![Kind::Token.remove(hash)])
        })
        .await
    }

    /// A token on a wall screen must not be able to revoke the one with which its user's data is announced.
    fn manages(&self, token: &Token) -> bool {
        let is_within_reach = !self.is_mere_token() || token.role <= self.caller().role;
        matches!(&self.caller().via, Via::Token { id } if *id == token.id)
            || self.may_make_tokens() && is_within_reach && self.manages_tokens_of(&token.user)
    }

    fn manages_tokens_of(&self, user: &str) -> bool {
        self.caller().role == Role::Administrator || *self.caller().name == *user
    }
}

pub(super) fn check_user(name: &str) -> Result<(), Error> {
    ensure_valid(
        isotach_workflow::is_account_name(name),
        "a user is named as their Unix account is, in letters, digits and `._-@`",
    )
}

fn user(name: &str, role: Role) -> User {
    User { name: name.into(), role: role.to_string() }
}

fn view(token: &Token) -> client::Token {
    client::Token {
        id: token.id.to_string(),
        user: token.user.to_string(),
        role: token.role.to_string(),
        expires: token.expires.nearest_second().to_string(),
        note: token.note.to_string(),
    }
}
