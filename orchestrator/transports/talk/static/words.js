// Everything that the page itself says: English, then Japanese.

const WORDS = {
  title: ["AI assistant", "AIアシスタント"],
  isAi: ["This is an AI, not a person. It can be wrong.", "人ではなくAIです。間違えることがあります。"],
  otherLanguage: ["日本語", "English"],
  welcome: ["Talk, and interrupt any time", "いつでも話しかけてください"],
  hint: [
    "Start a call and speak, or type. If you talk over a reply it stops, and the transcript shows the part that you did not hear.",
    "通話を開始して、話すか入力してください。返答の途中で話すと音声が止まり、再生されなかった部分も履歴で確認できます。",
  ],
  processing: [
    "What you say and type goes to this server and to the AI services that it uses.",
    "話した内容と入力した内容は、このサーバーと、サーバーが利用するAIサービスに送信されます。",
  ],
  user: [
    "To have this browser's calls erased later, give this id:",
    "このブラウザーでの通話の消去を後から依頼するときは、次のIDをお伝えください:",
  ],
  kept_nothing: ["This server does not record the call.", "このサーバーは通話を記録しません。"],
  kept_words: [
    "This server records the words of the call, but not the sound.",
    "会話の内容を文字で記録します。音声は保存しません。",
  ],
  kept_audio: [
    "This server records the call: its words and its sound.",
    "会話の内容と音声の両方を記録します。",
  ],
  kept_erased: [
    "This call is erased from this server and is no longer recorded.",
    "この通話の記録はサーバーから消去しました。以降も記録しません。",
  ],
  kept_partly: [
    "Recording has stopped, but the call could not be erased. Please try again.",
    "記録は停止しましたが、消去できませんでした。もう一度お試しください。",
  ],

  transcript: ["Transcript", "会話の履歴"],
  controls: ["Call controls", "通話の操作"],
  start: ["Start call", "通話を開始"],
  end: ["End", "終了"],
  mute: ["Mute", "ミュート"],
  unmute: ["Unmute", "ミュート解除"],
  type: ["Type a message", "メッセージを入力"],
  send: ["Send", "送信"],
  cancel: ["Cancel", "キャンセル"],
  person: ["Ask for a person", "担当者を呼ぶ"],
  report: ["Report reply", "返答を報告"],
  reportText: [
    "The last reply will be marked for whoever runs this service.",
    "直前の返答を、このサービスの運営者に報告します。",
  ],
  comment: ["What was wrong? (optional)", "問題の内容（任意）"],
  reported: ["The reply was reported.", "返答を報告しました。"],
  withdraw: ["Stop recording", "記録を停止"],
  withdrawText: [
    "This server erases what it has stored of this call and records no more. The conversation can go on, but actions such as bookings need a new call.",
    "サーバーにあるこの通話の記録を消去し、以降も記録しません。会話は続けられますが、予約などの操作には新しい通話が必要です。",
  ],
  delete: ["Delete my history", "履歴を削除"],
  deleteText: [
    "The assistant forgets this call, and this server erases what it has stored of it and records no more. Actions that were done stay done; others may need a new call.",
    "アシスタントはこの通話の内容を忘れ、サーバーの記録も消去されます。実行済みの操作は取り消されません。新たな操作には、かけ直しが必要な場合があります。",
  ],
  deleted: ["Your history was deleted.", "履歴を削除しました。"],
  unattended: [
    "No person is connected to this server, so nobody can take over.",
    "このサーバーには担当者が接続されていないため、おつなぎできません。",
  ],

  idle: ["Not connected", "未接続"],
  connecting: ["Connecting…", "接続中…"],
  listening: ["Listening", "お話しください"],
  waiting: ["Ready", "入力をどうぞ"],
  muted: ["Muted", "ミュート中"],
  user_speaking: ["Hearing you", "聞き取り中"],
  thinking: ["Thinking…", "考え中…"],
  speaking: ["Speaking", "応答中"],
  ended: ["Call ended", "通話終了"],

  you: ["You", "あなた"],
  ai: ["AI", "AI"],
  unheard: ["Not heard:", "未再生："],
  interrupted: ["Interrupted", "中断"],
  flushed: ["Cut short", "打ち切り"],
  silent: ["No sound came", "音声なし"],
  timed_out: ["Timed out", "時間切れ"],
  failed: ["Failed", "失敗"],

  confirm: ["Confirm", "実行する"],
  decline: ["Decline", "実行しない"],
  action_proposed: ["Needs your confirmation", "確認が必要です"],
  action_confirmed: ["Confirmed", "確認済み"],
  action_running: ["Running…", "実行中…"],
  action_executed: ["Done", "実行しました"],
  action_failed: ["Failed: not done", "失敗しました（未実行）"],
  action_declined: ["Declined: not done", "実行しませんでした"],
  action_expired: ["Expired: not done", "期限切れ（未実行）"],
  action_cancelled: ["Cancelled: not done", "取り消し（未実行）"],
  action_unknown: ["It may or may not have been done", "実行されたか不明です"],

  problem_token: [
    "This link's token is missing or out of date. Open the whole link that the server printed.",
    "リンクのトークンがないか、古くなっています。サーバーが表示したリンク全体を開いてください。",
  ],
  problem_busy: ["All lines are busy. Try again soon.", "混み合っています。しばらくしてからお試しください。"],
  problem_service: [
    "The assistant's service failed. The server's log says why.",
    "サービスでエラーが発生しました。原因はサーバーのログにあります。",
  ],
  problem_lost: ["The connection was lost.", "接続が切れました。"],
  problem_deaf: [
    "The microphone is blocked or missing. You can still type.",
    "マイクを使用できません。文字入力はご利用いただけます。",
  ],
  problem_audio: [
    "This browser cannot play the call. The page needs HTTPS or localhost.",
    "このブラウザでは通話できません。HTTPS または localhost で開いてください。",
  ],
};

const root = document.documentElement;

function translate(element) {
  const column = root.lang === "ja" ? 1 : 0;
  const { say, label } = element.dataset;
  if (say !== undefined) element.textContent = say && WORDS[say][column];
  if (label) element.ariaLabel = WORDS[label][column];
  if (label && "placeholder" in element) element.placeholder = element.ariaLabel;
}

// Gives an element one of the texts above, or none for "". It follows a change of language.
export function say(element, key) {
  if (element.dataset.say !== key) {
    element.dataset.say = key;
    translate(element);
  }
  return element;
}

export function setLanguage(language) {
  root.lang = language;
  document.querySelectorAll("[data-say], [data-label]").forEach(translate);
}
