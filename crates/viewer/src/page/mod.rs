//! The application as one file: empty for the server, or with a profile within it.

mod bundle;
mod markup;
mod picture;
mod saved;

use crate::session::Session;
use crate::state::State;
use markup::{escape_json, escape_markup};
use oxperf_base::Result;
use saved::Saved;
use std::io::Write;

/// What a page is written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// HTML.
    Page,
    /// SVG: a plain flame graph wherever it is embedded, which becomes the page when it is opened in a browser.
    Picture,
}

/// A page may load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// It is both HTML and XML.
fn body(data: &str) -> String {
    format!(
        "<style>{}</style>\n<div id=\"app\"></div>\n<script type=\"application/json\" id=\"data\">{}</script>\n\
         <script>//<![CDATA[\n{}//]]></script>\n",
        bundle::STYLE,
        escape_json(data),
        bundle::script(),
    )
}

fn html(title: &str, policy: &str, data: &str) -> String {
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
         <link rel=\"icon\" href=\"data:,\">\n<title>{}</title>\n<body>\n{}</body>\n</html>\n",
        escape_markup(title),
        body(data),
    )
}

/// The page that asks its server.
pub(crate) fn application(title: &str) -> String {
    html(title, &format!("{POLICY}; connect-src 'self'"), "null")
}

fn svg(saved: &Saved, session: &Session) -> String {
    let (shapes, height) = picture::draw(session, saved);
    format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n\
         <svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} \
         {height}\">\n\
         <title>{}</title>\n<g id=\"picture\" font-family=\"Verdana, sans-serif\" font-size=\"12\">\n{shapes}</g>\n\
         <foreignObject id=\"page\" width=\"100%\" height=\"100%\" display=\"none\">\
         <div xmlns=\"http://www.w3.org/1999/xhtml\">\n{}</div></foreignObject>\n</svg>\n",
        escape_markup(&session.title),
        body(&saved.data.to_string()),
        width = picture::WIDTH,
    )
}

/// Writes what a state shows, as a file that needs no other.
pub fn write_page(session: &mut Session, state: &State, form: Form, out: &mut dyn Write) -> Result<()> {
    let saved = Saved::new(session, state)?;
    let text = match form {
        Form::Page => html(&session.title, POLICY, &saved.data.to_string()),
        Form::Picture => svg(&saved, session),
    };
    Ok(out.write_all(text.as_bytes())?)
}
