// The picture from a camera that sees the chosen tag. Nothing is asked for until the user wants it.

import { setText, showRows } from "./lists.js";
import { get, poll } from "./server.js";
import { clock, named } from "./words.js";

const $ = (id) => document.getElementById(id);

export class CameraView {
  #tag; #isOn = false; #picked = null; #current = null;

  constructor() {
    const refresh = poll(() => this.#fetch(), 100, () => this.#blank("The picture could not be fetched."));
    $("watch").onclick = () => {
      this.#isOn = !this.#isOn;
      this.#blank("Fetching the picture.");
      this.follow(this.#tag);
      refresh();
    };
  }

  // It stays with one camera for as long as that is as good as any, so that the picture does not flit.
  follow(tag) {
    if (tag?.id !== this.#tag?.id) {
      this.#picked = this.#current = null;
      this.#isOn &&= Boolean(tag);
      this.#blank("Fetching the picture.");
    }
    this.#tag = tag;
    const seen = new Map(tag?.seen), [best, bestState] = tag?.seen[0] ?? [null];
    if (seen.has(this.#picked)) this.#current = this.#picked;
    else if (!seen.size || seen.get(this.#current) !== bestState) this.#current = best;
    $("picture").hidden = !this.#isOn;
    $("watch").ariaPressed = this.#isOn;
    setText($("watch"), this.#isOn ? "Hide camera" : "Show camera");
    const cameras = this.#isOn && seen.size > 1 ? [...seen.keys()].sort() : [];
    showRows($("views"), cameras.map((id) => ({ key: id, title: id, isChosen: id === this.#current, choose: () => (this.#picked = id) })));
  }

  async #fetch() {
    if (!this.#isOn) return;
    if (this.#current === null) return this.#blank("No camera sees this tag now.");
    const id = this.#tag.id, response = await get("picture", { tag: id, camera: this.#current });
    const content = response.ok ? await createImageBitmap(await response.blob()) : await response.text();
    if (id !== this.#tag?.id) return; // another tag's box must never stand under this one's name
    if (!response.ok) return this.#blank(content);
    const { camera, state, time_s: timeS } = JSON.parse(response.headers.get("crbtrack-track"));
    Object.assign($("frame"), { width: content.width, height: content.height, hidden: false });
    $("frame").getContext("2d").drawImage(content, 0, 0);
    content.close();
    const verdict = state === "tracked" ? "tracked" : "hidden or in doubt, so the box is a guess";
    setText($("caption"), `${named(camera)}, ${clock(timeS)}: ${verdict}.`);
    $("caption").className = state === "tracked" ? "ok" : "warn";
  }

  #blank(why) {
    $("frame").hidden = true;
    $("caption").className = "soft";
    setText($("caption"), why);
  }
}
